"""Write typed_version_1.json.gz: files of format 1, on columns whose reading has since changed.

Run it with the release that wrote that format (commit 68a9302) first on the path.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

from saved_kinds import TYPED_KINDS, typed_routes

import sgdglm

if __name__ == "__main__":
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fit.json")
        for route, data in typed_routes(Path(folder)).items():
            for name, (formula, options) in TYPED_KINDS.items():
                fit = sgdglm.sgdglm(formula, data, **options)
                fit.save(path)
                assert json.loads(path.read_text())["version"] == 1
                found[f"{name}, {route}"] = {
                    "file": path.read_text(),
                    "names": fit.params.index.tolist(),
                    "predictions": fit.predict(data)[:10].tolist(),
                }
    Path(sys.argv[1]).write_bytes(gzip.compress(json.dumps(found).encode(), mtime=0))
