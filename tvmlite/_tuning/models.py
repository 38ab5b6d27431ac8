"""Tunes the kernels of a model. Each is searched alone, and its winner stays only if it is faster in the model too."""

import math
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._deploy.vm.compile import Draft, compile_executable
from tvmlite._deploy.vm.executable import Executable
from tvmlite._deploy.vm.interface import Interface, convert, leaves, nest
from tvmlite._deploy.vm.variants import KernelSpace
from tvmlite._graph.ir.dataflow import Port
from tvmlite._graph.ir.nodes import Constant, Function
from tvmlite._graph.passes.kernels import Kernel
from tvmlite._runtime.measuring.tuning_report import KernelGain
from tvmlite._schedule.auto import Chooser, schedule_by_choices
from tvmlite._targets.target import Target
from tvmlite._te.schedule import Schedule, create_schedule
from tvmlite._tuning.arrays import realized
from tvmlite._tuning.bench import Bench
from tvmlite._tuning.budget import Budget
from tvmlite._tuning.kernel_tuner import KernelTuner
from tvmlite._tuning.request import Request
from tvmlite._tuning.samples import Sizes, ask_for, bind_sizes, deciding_inputs, evaluated
from tvmlite._tuning.space import Space
from tvmlite._tuning.trials import Argument, MadeUp

# A kernel with less than this share of the model's time is left as it is.
_LEAST_SHARE = 0.003
# The share of the budget for timing the whole model, and the gain that a kernel must show there.
_CHECKING, _MARGIN = 0.06, 0.99
_FEWEST_CALLS, _MOST_CALLS = 3, 200


def model_space(space: KernelSpace, target: Target, sizes: Sizes, known: Mapping[Port, Any]) -> Space | None:
    """Return the schedules of a kernel at its largest launch, if `sizes` decide any. `known` has some of its inputs."""
    launches = [(values, launch) for launch in space.launches if (values := evaluated(launch.sizes, sizes)) is not None]
    if not launches:
        return None
    values, launch = max(launches, key=lambda pair: math.prod(pair[0]))
    own_sizes: Sizes = dict(zip(space.kernel.symbols, values))
    inputs, outputs = space.kernel.define()
    deciding = deciding_inputs(outputs)
    arguments: list[Argument] = []
    for tensor, port in zip([*inputs, *outputs], [*launch.inputs, *launch.outputs]):
        is_weight, shape = isinstance(port.node, Constant), evaluated(tensor.shape, own_sizes) or ()
        if tensor in deciding and (is_weight or port in known):
            arguments.append(port.node.array if is_weight else known[port])
        else:
            arguments.append(MadeUp(shape, tensor.dtype, tensor in deciding, is_weight))

    def make(chooser: Chooser) -> tuple[Schedule, Sequence[Any]]:
        inputs, outputs = space.in_width(chooser).define()
        schedule = schedule_by_choices(create_schedule(outputs), target.machine, chooser)
        return schedule, [*inputs, *outputs, *space.kernel.symbols]

    return Space(space.kernel.name, space.key, make, [*arguments, *values], target, space.kernel.panels)


def _deciding_ports(space: KernelSpace) -> list[Port]:
    inputs, outputs = space.kernel.define()
    deciding = deciding_inputs(outputs)
    ports = (port for launch in space.launches for tensor, port in zip(inputs, launch.inputs) if tensor in deciding)
    return [port for port in ports if not isinstance(port.node, Constant)]


def _inputs(draft: Draft, interface: Interface, samples: Mapping[str, object]) -> list[numpy.ndarray]:
    """Return an array for each input, or ask for the samples that are missing."""
    infos = leaves(interface.params)
    for name in samples.keys() - {info.name for info in infos}:
        raise TVMValueError(f"samples has {name!r}, which is not among the inputs {[info.name for info in infos]}")
    has_lookups = any(map(_deciding_ports, draft.spaces.values()))
    missing = {}
    for info in (info for info in infos if info.name not in samples):
        kind = get_dtype(info.dtype)
        if not all(isinstance(size, int) for size in info.shape):
            missing[info.name] = f"whose shape is ({', '.join(map(str, info.shape))})"
        elif has_lookups and kind.is_integer and kind.bits > 16:
            missing[info.name] = "whose values decide the work"
    if missing:
        raise ask_for(missing)
    random = numpy.random.default_rng(0)
    given = {info.name: convert(info.name, info, samples[info.name])[0] for info in infos if info.name in samples}
    return [given[i.name] if i.name in given else realized(MadeUp(i.shape, i.dtype), i.dtype, random) for i in infos]


def _values_of(ports: list[Port], main: Function, args: tuple[object, ...]) -> dict[Port, numpy.ndarray]:
    """Return what some tensors inside a model hold in one call. Those inside a loop are left out."""
    values = {}
    for port in ports:
        try:
            function = Function(main.params, port.node, attrs=main.attrs)
            probe = compile_executable(IRModule.from_expr(function), None, "llvm", ["main"])
            values[port] = probe.routine("main")(args, {})[port.position]
        except TVMError:
            continue
    return values


def _kernel_times(executables: Sequence[Executable], args: tuple[object, ...], seconds: float) -> numpy.ndarray:
    """Call some builds of a model in turns, and return the seconds of each kernel, by round and by build."""
    routines, end = [executable.routine("main") for executable in executables], perf_counter() + seconds
    rounds: list[numpy.ndarray] = []
    while len(rounds) <= _FEWEST_CALLS or (perf_counter() < end and len(rounds) < _MOST_CALLS):
        rounds.append(numpy.zeros((len(routines), len(executables[0].programs) + 1, 2), "int64"))
        for routine, timings in zip(routines, rounds[-1]):
            routine(args, {}, timings)
    return numpy.array(rounds[1:])[..., :-1, 1] * 1e-9


def _tuners(draft: Draft, times: Mapping[Kernel, float], args: tuple[object, ...]) -> dict[Kernel, KernelTuner]:
    main, sizes, tuners = draft.functions["main"], Sizes(), dict[Kernel, KernelTuner]()
    for kind, array in zip((kind for param in main.params for kind in param.checked_type.tensors()), leaves(args)):
        bind_sizes(kind.shape, array.shape, sizes)
    for kernel, space in draft.spaces.items():
        if times[kernel] >= _LEAST_SHARE * sum(times.values()):
            known = _values_of(_deciding_ports(space)[:4], main, (*args, *draft.state))
            if found := model_space(space, draft.target, sizes, known):
                tuners[kernel] = KernelTuner(found, times[kernel])
    return tuners


def tune_model(draft: Draft, request: Request) -> Executable:
    """Return the model of a draft whose entry is "main"."""
    start = perf_counter()
    with Bench(draft.target, request.executor) as bench:
        interface = draft.exported["main"][1]
        inputs = _inputs(draft, interface, request.samples)
        untuned, args = draft.finish(), nest(interface.params, iter(inputs))
        building = perf_counter() - start
        is_native = draft.target.machine.cpu.obstacle() is None
        # For another CPU, this one's profile says where the time goes.
        local = untuned if is_native else draft.finish(target=draft.target.on_this_cpu())
        profile = numpy.median(_kernel_times([local], args, request.seconds * _CHECKING / 4), axis=0)[0]
        times = dict(zip(draft.code.kernels, profile.tolist()))
        tuners = _tuners(draft, times, args)
        budget = Budget(list(tuners.values()), request.seconds, start)
        checking = max(budget.seconds * _CHECKING, 2 * (_FEWEST_CALLS + 1) * profile.sum())
        budget.run(bench, reserve=building + checking)
    winners = {kernel: tuner for kernel, tuner in tuners.items() if tuner.choices}
    if winners and is_native:
        tuned = draft.finish({kernel: tuner.choices for kernel, tuner in winners.items()})
        rounds = _kernel_times([untuned, tuned], args, checking)
        for kernel, tuner in winners.items():
            before, after = rounds[:, :, draft.code.kernels[kernel]].T
            ratio = float(numpy.median(after / numpy.maximum(before, 1e-9)))
            tuner.choices, tuner.ratio = (tuner.choices, ratio) if ratio < _MARGIN else ({}, 1.0)
    executable = draft.finish({kernel: tuner.choices for kernel, tuner in winners.items() if tuner.choices})
    gains = [
        tuners[kernel].gain() if kernel in tuners else KernelGain(name, 0, 0, time, time)
        for name, (kernel, time) in zip(executable.primitive_ops, times.items())
        if time
    ]
    executable.tuning = budget.report(gains)
    return executable
