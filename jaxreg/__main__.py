"""The entry point of ``python -m jaxreg``."""

from jaxreg._cli.app import run_cli

if __name__ == "__main__":
    run_cli()
