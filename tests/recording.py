"""Writes tuning records without tuning."""

from tvmseg.choices import Site
from tvmseg.records.store import Record, save_record


def record_for(bundle, choose, folder, **fields):
    """`choose(workload)` gives the choices for each of the bundle's workloads."""
    log, manifest = bundle.build_log.tuning, bundle.manifest
    workloads = dict.fromkeys(use.site.workload for use in log.uses)
    usual = {
        **{"model": "mine", "model_key": log.model_key, "measured_on": "the bench", "unit": "µs"},
        **{"kernels_key": "any", "weights_key": log.weights_key, "threads": 1},
        **{"target": manifest.target, "precision": manifest.precision},
        **{"default_cost": 2, "tuned_cost": 1},
        "sites": [Site(workload=each, choices=choose(each)) for each in workloads],
    }
    return save_record(Record(**usual | fields), folder)


def kernel_uses(bundle):
    return [use for use in bundle.build_log.tuning.uses if use.kernel]
