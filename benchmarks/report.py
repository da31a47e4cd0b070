"""Tables and charts for the docs, and what the machine says of itself."""

import os
import platform
from importlib.metadata import version
from pathlib import Path

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def table(title, headings, rows):
    """Print a Markdown table, a row as soon as it is ready."""
    print(f"\n### {title}\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def machine(*packages):
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    cores = f"{os.cpu_count()} cores ({platform.machine()})"
    return f"{cores}, Python {platform.python_version()}, {versions}"


def memory_bytes(field):
    """Linux's VmRSS (now) or VmHWM (the peak). getrusage would count the parent's peak too."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def subplots(columns, size):
    import matplotlib

    matplotlib.use("Agg")
    import matplotlib.pyplot as plt

    plt.rcParams |= {"axes.spines.top": False, "axes.spines.right": False}
    return plt.subplots(1, columns, figsize=size, layout="constrained")


def save(figure, name):
    IMAGES.mkdir(exist_ok=True)
    figure.savefig(IMAGES / name, dpi=110)
