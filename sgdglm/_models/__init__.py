"""The pipeline that every fit goes through, and a folder for each model. Start at `pipeline.py`."""
