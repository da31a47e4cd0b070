import hashlib
import os
import tempfile
from pathlib import Path

from hypothesis import settings

# numba's cache misses an edit to a callee in another file, so tests key it by all the kernels.
_kernels = sorted((Path(__file__).parents[1] / "sgdglm" / "_kernels").glob("*.py"))
_digest = hashlib.sha256(b"".join(path.read_bytes() for path in _kernels)).hexdigest()[:16]
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(tempfile.gettempdir()) / f"sgdglm-{_digest}"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
