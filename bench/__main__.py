"""Run the benchmarks, and generate the tables and plots of docs/speed.md and docs/timings.md.

Other arguments are passed to pytest: to run a subset, name files in bench/ or use -k.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from bench.report import describe_run, merge_reports, read_results, save_report, update_docs
from bench.timing import REPOSITORY, build_pytest_command
from gpuseg.backend import select_backend


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, help="directory of real videos (default: rendered)")
    parser.add_argument("--gpu", action="store_true", help="time CUDA, not the CPU")
    parser.add_argument("-o", "--output", type=Path, default=REPOSITORY / "out" / "speed")
    parser.add_argument("--keep", action="store_true", help="keep the output's other rows")
    parser.add_argument("--docs", action="store_true", help="also update the docs")
    parser.add_argument(
        "--publish", type=Path, metavar="FILE", help="only update the docs from a cpu/gpu.json"
    )
    options, selection = parser.parse_known_args(arguments)
    if options.publish:
        update_docs(json.loads(options.publish.read_text(encoding="utf-8")), options.publish.stem)
        return 0
    if options.data and not options.data.is_dir():
        parser.error(f"--data {options.data} is not a directory")
    device, output = "gpu" if options.gpu else "cpu", options.output.resolve()
    output.mkdir(parents=True, exist_ok=True)

    report_path, results_path = output / f"{device}.json", output / "results.jsonl"
    results_path.unlink(missing_ok=True)
    command = build_pytest_command(results_path, options.data, options.gpu)
    status = subprocess.call([*command, *selection], cwd=REPOSITORY)
    if not (benchmarks := read_results(results_path)):
        print("Nothing was timed.", file=sys.stderr)
        return status or 1
    gpu_description = select_backend("cuda").device.description if options.gpu else None
    report = {"benchmarks": benchmarks, "runs": [describe_run(gpu_description)]}
    if options.keep and report_path.exists():
        report = merge_reports(json.loads(report_path.read_text(encoding="utf-8")), report)

    print(f"\n{save_report(report, output, device)}\nTables and plots are in {output}")
    if status:
        print("Some benchmarks failed, and have no row. The docs were not updated.")
    elif options.docs:
        update_docs(report, device)
    return status


if __name__ == "__main__":
    sys.exit(main())
