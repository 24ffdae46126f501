"""Compile frequency-domain segmenters for x86, Cortex-A and Hexagon.

Each name is imported on first use, so that a command loads only the libraries that it needs.
"""

from typing import TYPE_CHECKING

from tvmseg.lazy import lazy_names

if TYPE_CHECKING:
    from tvmseg.choosing.choice import choose as choose
    from tvmseg.compilation import compile as compile
    from tvmseg.data.store.preparation import prepare as prepare
    from tvmseg.errors import TvmsegError as TvmsegError
    from tvmseg.experiments.study import study as study
    from tvmseg.model.training import train as train
    from tvmseg.preparation.host import occupancy_grid as occupancy_grid
    from tvmseg.probing.probe import probe as probe
    from tvmseg.reports.benchmark import bench as bench
    from tvmseg.reports.evaluation import evaluate as evaluate
    from tvmseg.reports.inspection import inspect as inspect
    from tvmseg.reports.segmentation import run as run
    from tvmseg.reports.self_test import selftest as selftest
    from tvmseg.reports.verification import verify as verify
    from tvmseg.runtime.local import load as load
    from tvmseg.runtime.tvm_library import tvm_runtime as tvm_runtime
    from tvmseg.target import targets as targets
    from tvmseg.tuning.tuner import tune as tune

__all__, __getattr__ = lazy_names(
    __name__,
    TvmsegError="errors",
    bench="reports.benchmark",
    choose="choosing.choice",
    compile="compilation",
    evaluate="reports.evaluation",
    inspect="reports.inspection",
    load="runtime.local",
    occupancy_grid="preparation.host",
    prepare="data.store.preparation",
    probe="probing.probe",
    run="reports.segmentation",
    selftest="reports.self_test",
    study="experiments.study",
    targets="target",
    train="model.training",
    tune="tuning.tuner",
    tvm_runtime="runtime.tvm_library",
    verify="reports.verification",
)
