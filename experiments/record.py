"""The flags that all experiments share, and the JSON record of a run."""

import argparse
import json
import os
import platform
from importlib.metadata import version
from pathlib import Path

import jaxreg

RECORDED_PACKAGES = ["jax", "jaxlib", "optax", "numpy", "scipy", "scikit-learn"]
FIGURE_DPI = 110


def create_parser(description):
    """Return an argument parser with `--quick` and `--out`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a small run that checks the script")
    parser.add_argument(
        "--out",
        dest="output_directory",
        metavar="DIRECTORY",
        type=Path,
        default=Path("results"),
        help="the output directory (default: results)",
    )
    return parser


def save_results(name, args, results, figure=None):
    """Write `results`, the settings and the versions to NAME.json, and `figure` to NAME.png."""
    settings = dict(vars(args))
    output_directory = settings.pop("output_directory")
    versions = {package: version(package) for package in RECORDED_PACKAGES}
    record = {
        "settings": settings,
        "versions": {"python": platform.python_version(), "jaxreg": jaxreg.__version__, **versions},
        "machine": {
            "system": platform.system(),
            "cpu": platform.machine(),
            "cores": os.cpu_count(),
        },
        "results": results,
    }
    output_directory.mkdir(parents=True, exist_ok=True)
    json_path = output_directory / f"{name}.json"
    json_path.write_text(json.dumps(record, indent=1, default=lambda array: array.tolist()) + "\n")
    print(f"Wrote {json_path}")
    if figure is not None:
        figure_path = json_path.with_suffix(".png")
        figure.savefig(figure_path, dpi=FIGURE_DPI)
        print(f"Wrote {figure_path}")
