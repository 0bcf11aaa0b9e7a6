"""Run the benchmark suites. `--help` lists them."""

from benchmarks.runner import main

if __name__ == "__main__":
    main()
