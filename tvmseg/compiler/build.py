"""One ONNX model to one bundle."""

from pathlib import Path

import onnx
import tvm

from tvmseg.call_options import CallOptions
from tvmseg.compiler.accounting import has_general, measure_kernels, measure_pass
from tvmseg.compiler.codegen import generate_code
from tvmseg.compiler.entry_points import main_output, with_entry_points
from tvmseg.compiler.findings import explain
from tvmseg.compiler.functions import bindings
from tvmseg.compiler.importer import import_onnx
from tvmseg.compiler.indexing import check_indices_are_constant
from tvmseg.compiler.instruction_sets import with_all_flags
from tvmseg.compiler.linking import link
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.pipeline import analysis_passes, machine_passes
from tvmseg.compiler.preparation.code import preparation_code
from tvmseg.compiler.recognition import method_of
from tvmseg.compiler.tuning_log import model_key, tuning_log, weights_key
from tvmseg.errors import TvmsegError, first_line
from tvmseg.interrupts import deferred_interrupts
from tvmseg.onnx_file import input_spec
from tvmseg.onnx_metadata import Metadata, preprocessing_of, read_metadata
from tvmseg.records.matching import Advice
from tvmseg.records.store import Shelf
from tvmseg.runtime.build_log import BuildLog
from tvmseg.runtime.bundle import BUILD_LOG, SOURCE, Bundle, new_bundle, seal
from tvmseg.runtime.interface import MAX_OUTPUTS, Interface, TensorSpec
from tvmseg.runtime.manifest import Manifest


def build_bundle(
    model: onnx.ModelProto,
    machine: Machine,
    out: Path,
    c: int | None,
    prefix: str,
    options: CallOptions,
    shelf: Shelf,
) -> Bundle:
    """Compile `model`, which must keep `c` frequencies if that is given."""
    with new_bundle(out) as folder, deferred_interrupts():
        try:
            _build(model, machine, folder, c, prefix, options, shelf)
        except TvmsegError:
            raise
        except (RuntimeError, TypeError, ValueError) as error:  # What TVM's checks arrive as.
            raise TvmsegError(
                f"TVM cannot compile the model ({first_line(error)}); "
                "export it with other operators"
            ) from error
    return Bundle.open(out)


def _build(
    model: onnx.ModelProto,
    machine: Machine,
    folder: Path,
    c: int | None,
    prefix: str,
    options: CallOptions,
    shelf: Shelf,
) -> None:
    names = [output.name for output in model.graph.output]
    if len(names) > MAX_OUTPUTS:
        raise TvmsegError(
            f"the model has {len(names)} outputs; export it with at most {MAX_OUTPUTS}"
        )
    module = with_entry_points(import_onnx(model))
    source = options.input_spec(input_spec(model))
    outputs = _specs(names, module["run"])
    main, threshold = main_output(module["run"])
    if options.mask == "bits" and all(output.dtype != "bool" for output in outputs):
        raise TvmsegError(
            "the model has no boolean output to pack into bits; "
            "leave the mask's encoding out, or export the model with its threshold"
        )
    results = [options.result_spec(output) for output in outputs]
    scores = options.result_spec(*_specs(["scores"], module["scores"])) if threshold else None

    preprocessing, preparation = None, None
    if metadata := read_metadata(model):
        _check_bytes_suit(metadata, options)
        preprocessing = preprocessing_of(model, input_spec(model).sample_shape)
        preparation = preparation_code(preprocessing, options.input, machine, prefix)

    passes, found = [measure_pass("Import", module)], []

    def apply(steps: list[tvm.transform.Pass], module: tvm.IRModule) -> tvm.IRModule:
        for step in steps:
            before, module = module, step(module)
            passes.append(measure_pass(step.info.name, module))
            if step.info.name == "Prune":
                found.append(explain(before["run"], module["run"]))
        return module

    module = apply(analysis_passes(machine.precision), module)
    (findings,), method = found, method_of(module["run"])
    kept = len(method.forward.positions) if method else findings.kept
    if c is not None and c != kept:
        truth = f"keeps {kept} frequencies" if kept else "has no mask that tvmseg recognises"
        raise TvmsegError(f"c is {c}, but the model {truth}; leave c out or train a new model")
    for binding in bindings(module["run"]):
        check_indices_are_constant(binding.value)
    keys = model_key(module, options), weights_key(model)
    advice = Advice(shelf, machine.target, machine.precision, *keys, machine.threads)
    module = apply(machine_passes(machine, guard=True, options=options, choose=advice), module)
    code = generate_code(module, machine, prefix, options)

    log = BuildLog(
        passes=passes,
        kernels=measure_kernels(module),
        has_general=has_general(module),
        has_mask=findings.has_mask,
        findings=findings.sentences,
        tuning=tuning_log(module, advice),
    )
    (folder / BUILD_LOG).write_text(log.model_dump_json())
    (folder / SOURCE).write_bytes(_declaring(model, outputs).SerializeToString())
    manifest = Manifest(
        target=with_all_flags(machine),
        precision=machine.precision,
        inputs=[source],
        outputs=results,
        main_output=main,
        scores=scores,
        threshold=threshold.value if threshold else None,
        input_encoding=options.input,
        mask_encoding=options.mask,
        batch=options.batch,
        threads=options.threads,
        preprocessing=preprocessing,
        c=kept,
        prefix=prefix,
        weight_bytes=len(code.weights),
        workspace_bytes=code.workspace_bytes,
    )
    interface = Interface.of(source, results, scores, main, options.input, options.batch)
    link(code, machine, manifest, interface, folder, preparation=preparation)
    seal(folder, manifest)


def _check_bytes_suit(metadata: Metadata, options: CallOptions) -> None:
    """Noise may take values a little beyond 0 and 1. Far beyond, they are in another unit."""
    history = metadata.history
    if options.byte_grid and history and not -1 <= history.lowest <= history.highest <= 2:
        raise TvmsegError(
            f"the model was trained on values from {history.lowest:g} to {history.highest:g}, but "
            f"{options.input} bytes stand for 0 to 1; leave the input's encoding out"
        )


def _declaring(model: onnx.ModelProto, outputs: list[TensorSpec]) -> onnx.ModelProto:
    """The model with its outputs' shapes filled in, which ONNX's own inference may leave open."""
    for declared, output in zip(model.graph.output, outputs, strict=True):
        element = declared.type.tensor_type.elem_type
        declared.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, output.shape))
    return model


def _specs(names: list[str], function: tvm.relax.Function) -> list[TensorSpec]:
    result = function.body.ty
    types = result.fields if isinstance(result, tvm.relax.TupleType) else [result]
    specs = []
    for name, tensor in zip(names, types, strict=True):
        if not isinstance(tensor, tvm.relax.TensorType):
            raise TvmsegError(f"the output {name!r} is not a tensor; export the model without it")
        specs.append(TensorSpec(name, tuple(map(int, tensor.shape)), str(tensor.dtype)))
    return specs
