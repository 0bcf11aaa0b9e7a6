"""Time jaxreg against its peers, print the tables, and write them to the documentation.

Only a complete run at the default settings replaces a suite's table.
"""

import argparse
import sys
import textwrap

import record

from benchmarks import pages, tables, workloads
from benchmarks.environment import Environment
from benchmarks.harness import Harness
from benchmarks.suites import SUITES
from benchmarks.suites.cross_validation import JAXREG_VARIANTS
from benchmarks.worker import WorkerPool

SUITE_GROUPS = {"headline": ["lasso", "elastic-net", "ridge"], "all": list(SUITES)}
PAGE_WIDTH_CHARACTERS = 120


def parse_interpreter_option(text):
    library, separator, path = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected LIBRARY=PATH; got {text!r}")
    return library, path


def parse_arguments(argv):
    parser = record.create_parser(__doc__)
    choices = [*SUITE_GROUPS, *SUITES]
    parser.add_argument(
        "suites",
        nargs="*",
        choices=choices,
        metavar="SUITE",
        help=f"any of {', '.join(choices)} (default: headline)",
    )
    parser.add_argument("--cases", nargs="+", help="run these cases, such as ames or 3000x200")
    parser.add_argument("--peers", nargs="*", help="run only these peers")
    parser.add_argument(
        "--timeout-factor",
        type=float,
        help="a peer times out at this multiple of the fastest peer's time (default: per suite)",
    )
    parser.add_argument(
        "--python",
        action="append",
        default=[],
        type=parse_interpreter_option,
        metavar="LIBRARY=PATH",
        help="run LIBRARY under another interpreter",
    )
    parser.add_argument(
        "--peer-python", metavar="PATH", help="the interpreter for peers that this one lacks"
    )
    parser.add_argument(
        "--tight", action="store_true", help="cross-validation: ask the peers for a gap near 1e-6"
    )
    parser.add_argument(
        "--also",
        nargs="+",
        choices=JAXREG_VARIANTS,
        default=[],
        help="cross-validation: also time these variants of jaxreg",
    )
    parser.add_argument(
        "--allow-fewer-peers",
        action="store_true",
        help="replace a table even if one of its peers did not run",
    )
    return parser.parse_args(argv)


def select_suites(names):
    expanded_names = [member for name in names for member in SUITE_GROUPS.get(name, [name])]
    return [SUITES[name] for name in dict.fromkeys(expanded_names)]


def select_cases(suite, args):
    if args.cases:
        return args.cases
    return suite.quick_cases if args.quick else [*suite.cases, *suite.untuned_cases]


def run_cases(suite, cases, harness):
    """Return the rows of `cases`. Print each at once, so that an interrupted run keeps them."""
    rows = []
    printed_columns = None
    for case in cases:
        for row in suite.run_case(harness, case):
            columns = list(row)
            if case in suite.untuned_cases:
                row[columns[0]] += " (untuned)"
            if columns != printed_columns:
                print(f"\n{tables.format_header(columns)}")
                printed_columns = columns
            print(tables.format_row(row, columns), flush=True)
            rows.append(row)
    return rows


def format_report(suite, rows, environment_description):
    """Return the content of a suite's block: the method, the environment and the table."""
    sentences = [suite.method, environment_description]
    if suite.has_speedup_summary:
        sentences.insert(0, tables.format_speedup_summary(rows))
    paragraph = textwrap.fill(" ".join(sentences), PAGE_WIDTH_CHARACTERS, break_on_hyphens=False)
    return f"{paragraph}\n\n{tables.format_table(rows, suite.unpublished_columns)}"


def find_reason_to_keep_table(args, skipped_cases, absent_peers):
    """Return why this run must not replace a published table, or None if it may."""
    nondefault_flags = {
        "--quick": args.quick,
        "--cases": args.cases,
        "--tight": args.tight,
        "--also": args.also,
    }
    for flag, value in nondefault_flags.items():
        if value:
            return f"{flag} was given"
    if skipped_cases:
        return f"these cases were skipped: {', '.join(skipped_cases)}"
    if absent_peers and not args.allow_fewer_peers:
        return (
            f"these peers of the table did not run: {', '.join(absent_peers)}. "
            "Install them, or pass --allow-fewer-peers"
        )
    return None


def run_suite(suite, args, environment, worker_pool):
    print(f"\n## {suite.name}", flush=True)
    block = pages.find_block(suite.name)
    cases = select_cases(suite, args)
    skipped_cases = [case for case in cases if workloads.is_data_missing(case)]
    for case in skipped_cases:
        print(f"Skipping case {case}: JAXREG_DATA is not set.", file=sys.stderr)
    harness = Harness(suite, args, environment, worker_pool)
    rows = run_cases(suite, [case for case in cases if case not in skipped_cases], harness)
    if not rows:
        return
    if suite.has_speedup_summary:
        print(f"\n{tables.format_speedup_summary(rows)}")

    report = format_report(suite, rows, environment.describe(harness.measured_peers))
    block_text = pages.format_block(suite.name, harness.measured_peers, report)
    results = {"rows": rows, "timings": harness.records, "markdown": block_text}
    record.save_results(f"benchmark_{suite.name}", args, results)

    absent_peers = [peer for peer in block.peers if peer not in harness.measured_peers]
    reason = find_reason_to_keep_table(args, skipped_cases, absent_peers)
    if reason is None:
        pages.replace_block(block, block_text)
        print(f"Updated {block.page_path}")
    else:
        print(f"Did not update {block.page_path.name}, because {reason}.")


def main(argv=None):
    args = parse_arguments(argv)
    environment = Environment(dict(args.python), args.peer_python)
    with WorkerPool(environment) as worker_pool:
        for suite in select_suites(args.suites or ["headline"]):
            run_suite(suite, args, environment, worker_pool)
