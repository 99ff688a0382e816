"""vpr longterm"""

import argparse
from functools import partial
from pathlib import Path

from vpr_complement.cli.shared import add_output, add_scheduler, add_settings, progress
from vpr_complement.core.cluster import workers
from vpr_complement.core.output import keep_apart, writing
from vpr_complement.longterm.benchmark import Benchmark
from vpr_complement.longterm.manifest import BenchmarkSettings, read_manifest
from vpr_complement.longterm.tables import longterm_tables
from vpr_complement.report.ageing import BENCHMARK, build_ageing_report, verdicts
from vpr_complement.report.output import PAGE
from vpr_complement.sources.source import SourceOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument(
        'manifest',
        metavar='MANIFEST',
        type=Path,
        help="a YAML file; or a folder of RobotCar traversals, to run the paper's Table I on",
    )
    add_output(parser, 'benchmark')
    add_scheduler(parser)
    add_settings(parser, 'over the manifest', BenchmarkSettings)
    add_settings(parser, 'source', SourceOptions, 'image_topic', 'camera_models')


def run(arguments: argparse.Namespace) -> None:
    """Run or resume the benchmark, and write its report."""
    out, say = arguments.out, partial(print, flush=True)
    manifest = read_manifest(arguments.manifest, vars(arguments))
    recordings = (*manifest.galleries, *manifest.queries, *manifest.train)
    keep_apart(out, arguments.manifest, *(each.path for each in recordings))
    if manifest.missing:
        say(f'Not there, and left out: {", ".join(each.name for each in manifest.missing)}')
    with workers(arguments.scheduler) as mapper:
        benchmark = Benchmark(manifest, mapper, progress, say)
        with writing(
            out, BENCHMARK, overwrite=arguments.overwrite, resume=True, extend=True
        ) as folder:
            tables = longterm_tables(benchmark.run(folder, out), manifest.settings.floor)
            build_ageing_report(manifest, benchmark.records, tables).write(folder)
    print(*verdicts(tables, manifest.settings.floor), f'Report: {out / PAGE}', sep='\n')
