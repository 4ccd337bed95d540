"""Plans: immutable lists of steps, and the running of them on a call's arrays."""

cimport cython
from cpython.contextvars cimport get_value
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint64_t

from . cimport csrc
from .array cimport allocate_array, expose
from .buffer cimport Buffer, Derived, allocate, note_read, require_headroom
from .dnnl cimport dnnl_status_t
from .kernel cimport Kernel
from .layout cimport Desc
from .runtime cimport check, engine
from .steps cimport Value

from time import perf_counter
from weakref import ref

from . import context
from .buffer import footprints
from .cpus import memory_bytes
from .errors import Error, blame, step_name
from .temporaries import call_with_pool

cdef extern from "dnnl.h":
    const dnnl_status_t dnnl_invalid_arguments

cdef extern from *:
    "static _Thread_local int largest_team = 1;"
    int largest_team  # that the calling thread has had, whose workers need no new stacks

cdef object recorders = context.recorders
cdef set all_caches = set()  # of weak references: a WeakSet is not thread-safe

# Taking the GIL back can mean a wait of milliseconds, which brief work would never repay.
cdef double WORTH_RELEASING_THE_GIL = 10_000
cdef double SECONDS_BETWEEN_SIGNAL_CHECKS = 0.1
cdef Py_ssize_t IDLE_WORKSPACES = 16
cdef size_t ARENA_WORTH_KEEPING = 16 << 10  # the pool costs as much as a kernel this small

cdef size_t OPERAND_BYTES = 1 << 10  # mostly oneDNN's memory object

MEMORY_LIMIT = min(2 << 30, memory_bytes() // 4)  # for the footprints of all plans
cdef Py_ssize_t ALWAYS_KEPT = 32  # entries of a cache, whatever they hold
cdef size_t footprints_kept = 0  # when plans were last dropped for their memory

# How an input may overlap `out` without being copied first.
cdef enum:
    NEVER, EXACTLY, FREELY

OVERLAP_NEVER, OVERLAP_EXACTLY, OVERLAP_FREELY = NEVER, EXACTLY, FREELY


# Lending a buffer to NumPy changes its version too, so an equal stamp means equal contents.
cdef struct Stamp:
    uint64_t version
    char *address


cdef void *zeroed(size_t count, size_t size) except NULL:
    cdef void *memory = PyMem_Calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef int record(tuple profiles, op, impl, reason, double seconds, node) except -1:
    for steps in profiles:
        steps.append(context.ProfileStep(op, impl, reason, seconds, node))
    return 0


@cython.final
cdef class Workspace:
    """What one running call needs to itself."""

    cdef csrc.mx_runner *handles
    cdef char **addresses
    cdef double *seconds
    cdef Buffer arena

    def __cinit__(self, Plan plan not None, size_t slot_count):
        require_headroom()
        self.addresses = <char **>zeroed(slot_count, sizeof(char *))
        self.seconds = <double *>zeroed(plan.program.step_count, sizeof(double))
        check(csrc.mx_runner_create(&plan.program, engine, &self.handles))

    def __dealloc__(self):
        csrc.mx_runner_destroy(self.handles)
        PyMem_Free(self.addresses)
        PyMem_Free(self.seconds)


@cython.final
cdef class Constant:
    """A value that depends on parameters alone, such as packed weights.

    `plan` computes it from the inputs that `sources` number. The result is kept with the first of
    them under `recipe`, which is the same object in every plan that needs the same value.
    """

    cdef object recipe
    cdef tuple sources
    cdef Plan plan
    cdef Array literal
    cdef object latest  # a weak reference, so that a plan never keeps a dead weight's copy alive
    cdef Footprint footprint
    cdef object __weakref__

    def __init__(self, recipe, tuple sources, Plan plan not None):
        self.recipe, self.sources, self.plan = recipe, sources, plan
        if not sources:  # its values are in its step, in the recipe and in `literal`
            self.footprint = Footprint(3 * plan.outputs[0].nbytes)

    cdef Array fetch(self, list inputs):
        if not self.sources:
            if self.literal is None:
                self.literal = self.plan.run([])[0]
            return self.literal
        cdef Derived entry = None if self.latest is None else self.latest()
        if entry is None or not self.is_current(entry, inputs):
            return self.find_or_make(inputs)
        return <Array>entry.value

    cdef bint is_current(self, Derived entry, list inputs) except -1:
        cdef const Stamp *stamp = <const Stamp *><const char *>entry.stamp
        cdef Array source
        for index in self.sources:
            source = <Array>inputs[<Py_ssize_t>index]
            if source.buffer.version != stamp.version or source.data != stamp.address:
                return False
            stamp += 1
        return True

    cdef Array find_or_make(self, list inputs):
        cdef list sources = [inputs[index] for index in self.sources], stamps = []
        cdef Array source, first = sources[0]
        cdef Stamp stamp
        for source in sources:
            if not source.buffer.is_steady():
                return self.plan.run(sources)[0]
            stamp = Stamp(source.buffer.version, source.data)
            stamps.append((<char *>&stamp)[:sizeof(stamp)])
        key = self.recipe, *[<size_t>source.data for source in sources]
        cdef Derived entry = None if first.buffer.derived is None else first.buffer.derived.get(key)
        if entry is None or not self.is_current(entry, inputs):
            entry = Derived()
            entry.stamp, entry.nbytes = b"".join(stamps), self.plan.outputs[0].nbytes
            entry.value = self.plan.run(sources)[0]
            first.buffer.remember(key, entry)
        self.latest = ref(entry)
        return <Array>entry.value


@cython.final
cdef class Label:
    """What a plan keeps of a step, besides its place in the program."""

    cdef Kernel kernel
    cdef object op, reason, node
    cdef int read_count


@cython.final
cdef class Plan:
    """Its slots are the inputs, then the constants, then the outputs, then the arena.

    `slots` numbers the blocks of all but the arena, and `offsets` places the other blocks in that.
    See `_plan.assembly` for the rest.
    """

    def __init__(self, list steps, dict slots, dict offsets, inputs, constants, outputs,
                 size_t arena_bytes, overlap_rules, bint accumulates, bint flushes_denormals):
        cdef Step step
        self.steps, self.descs, self.inputs, self.outputs = [], [], tuple(inputs), tuple(outputs)
        self.constants, self.overlap_rules = tuple(constants), tuple(overlap_rules)
        self.arena_bytes, self.accumulates = arena_bytes, accumulates
        self.nanoseconds = sum([step.nanoseconds for step in steps])
        self.idle_workspaces, self.team = [], max([step.threads for step in steps], default=1)
        self.program.flushes_denormals = flushes_denormals

        cdef Constant constant
        made = [constant.plan.outputs[0] for constant in self.constants]
        sizes = [desc.nbytes for desc in (*inputs, *made, *outputs)] + [arena_bytes]
        operand_count = sum([len(step.reads) + len(step.writes) for step in steps])
        self.program.steps = <csrc.mx_step *>zeroed(len(steps), sizeof(csrc.mx_step))
        self.program.operands = <csrc.mx_operand *>zeroed(operand_count, sizeof(csrc.mx_operand))
        self.footprint = Footprint(operand_count * OPERAND_BYTES)
        for step in steps:
            self.append(step, slots, offsets, sizes)

    cdef int append(self, Step step, dict slots, dict offsets, list slot_sizes) except -1:
        cdef Kernel kernel = step.kernel
        cdef Value value
        cdef Desc desc
        kernel.compile()
        cdef Label label = Label.__new__(Label)
        label.kernel, label.op, label.reason, label.node = kernel, step.op, step.reason, step.node
        label.read_count = len(step.reads)
        self.steps.append(label)

        cdef csrc.mx_program *program = &self.program
        cdef csrc.mx_step *compiled = &program.steps[program.step_count]
        program.step_count += 1
        compiled.primitive, compiled.routine = kernel.primitive, kernel.routine
        compiled.parameters, compiled.threads = kernel.parameters, step.threads
        compiled.first_operand = program.operand_count
        for role, value in (*step.reads.items(), *step.writes.items()):
            block, desc = value.block, value.desc
            slot, offset = slots.get(block, len(slots)), offsets.get(block, 0) + value.offset
            # No sanitizer can see into a JIT kernel, so its bounds are proved here.
            if not 0 <= offset <= slot_sizes[slot] - desc.nbytes:
                raise SystemError(f"{step.op} would reach outside its memory with {desc}")
            self.descs.append(desc)
            program.operands[program.operand_count] = csrc.mx_operand(role, slot, offset, NULL)
            if kernel.primitive != NULL:
                program.operands[program.operand_count].desc = desc.md
            program.operand_count += 1
            compiled.operand_count += 1
        return 0

    def __dealloc__(self):
        PyMem_Free(self.program.steps)
        PyMem_Free(self.program.operands)

    cpdef list run(self, list arrays, Array out=None):
        """The outputs, of which the first goes to `out` if the plan was made for one."""
        cdef tuple profiles = get_value(recorders)
        cdef list slots = arrays[:], results = []
        cdef Py_ssize_t index
        cdef Array array, target = None
        if len(slots) != len(self.inputs):
            raise SystemError(f"a plan for {len(self.inputs)} inputs was given {len(slots)}")
        for index in range(len(slots)):
            slots[index] = as_operand(<Array?>slots[index], <Desc>self.inputs[index], profiles)
        if out is not None:
            if self.accumulates or out._desc is out._operand_desc():
                target = as_operand(out, <Desc>self.outputs[0], profiles)
            if target is out:
                self.guard_overlap(slots, out)
        for constant in self.constants:
            slots.append((<Constant>constant).fetch(slots))
        for desc in self.outputs:
            array = allocate_array(<Desc>desc) if results or target is None else target
            results.append(array)
            slots.append(array)

        try:
            self.replay(slots, profiles)
            if out is not None and target is not out:
                started = perf_counter()
                out.scatter(results[0])
                record(profiles, "reorder", "mxdnn:strided_copy", None,
                       perf_counter() - started, None)
        finally:
            if out is not None:
                out.buffer.touch()
        return results

    cdef int guard_overlap(self, list slots, Array out) except -1:
        """Copies each input that writing `out` could change before it is read."""
        cdef Array array
        cdef int rule
        cdef const char *end = out.data + out._desc.nbytes
        for index in range(len(slots)):
            array, rule = <Array>slots[index], self.overlap_rules[index]
            if rule == FREELY or rule == EXACTLY and array.is_same_view(out):
                continue
            if array.data < end and out.data < array.data + array._desc.nbytes:
                slots[index] = array.clone()
        return 0

    cdef int replay(self, list slots, tuple profiles) except -1:
        cdef Workspace workspace
        cdef Py_ssize_t count = len(slots), index
        cdef list idle = self.idle_workspaces
        workspace = idle.pop() if idle else Workspace(self, count + 1)
        cdef Buffer arena = workspace.arena
        if arena is None and self.arena_bytes:
            arena = allocate(self.arena_bytes)
            if self.arena_bytes <= ARENA_WORTH_KEEPING:
                workspace.arena = arena
        for index in range(count):
            workspace.addresses[index] = (<Array>slots[index]).data
        if arena is not None:
            workspace.addresses[count] = arena.data
            slots.append(arena)

        if self.team > 1:
            make_room_for_team(self.team)

        cdef int position = 0
        cdef dnnl_status_t status = 0
        cdef double *seconds = workspace.seconds if profiles else NULL
        cdef const csrc.mx_step *step
        cdef Label done
        while position < self.program.step_count:
            step = &self.program.steps[position]
            if step.primitive == NULL and step.routine == NULL:
                started = perf_counter()
                self.call_host(position, slots)
                workspace.seconds[position] = perf_counter() - started
                position += 1
            elif self.nanoseconds < WORTH_RELEASING_THE_GIL:
                status = csrc.mx_replay(
                    workspace.handles, workspace.addresses, &position, 0, seconds)
            else:
                with nogil:
                    status = csrc.mx_replay(workspace.handles, workspace.addresses, &position,
                                            SECONDS_BETWEEN_SIGNAL_CHECKS, seconds)
                PyErr_CheckSignals()
            if status == dnnl_invalid_arguments:
                explain_refusal(self, position, slots)
            check(status)

        if profiles:
            for index, done in enumerate(self.steps):
                if done.op:
                    impl = done.kernel.impl
                    record(profiles, done.op, impl, done.reason, seconds[index], done.node)
        if len(idle) < IDLE_WORKSPACES:
            idle.append(workspace)
        return 0

    cdef int call_host(self, int index, list slots) except -1:
        cdef Label label = self.steps[index]
        cdef const csrc.mx_step *step = &self.program.steps[index]
        cdef int first = step.first_operand, count = label.read_count, n
        cdef list arrays = [
            as_ndarray(&self.program.operands[n], self.descs[n], slots, n >= first + count)
            for n in range(first, first + step.operand_count)
        ]
        call_with_pool(label.kernel.function, arrays[:count], arrays[count:])
        return 0


cdef int explain_refusal(Plan plan, int index, list slots) except -1:
    """A kernel that may refuse its first operand's values has a method that raises the reason."""
    cdef Label label = plan.steps[index]
    cdef int first = plan.program.steps[index].first_operand
    if explain := getattr(label.kernel, "explain", None):
        try:
            explain(as_ndarray(&plan.program.operands[first], plan.descs[first], slots, False))
        except Error as error:
            raise blame(error, step_name(label.op, label.node)) from None
    return 0


cdef int make_room_for_team(int team) except -1:
    """Each calling thread starts workers of its own, even for a plan that others have run."""
    global largest_team
    if team > largest_team:
        require_headroom()
        largest_team = team
    return 0


cdef Array as_operand(Array array, Desc expected, tuple profiles):
    note_read(array.buffer)
    if array._desc is expected and not array.buffer.reused:
        return array
    cdef Desc desc = array._operand_desc()
    if desc is not expected and desc != expected:
        raise SystemError(f"a plan for {expected} was given {desc}")
    if desc is array._desc:
        return array
    started = perf_counter()
    array = array.gathered()
    record(profiles, "reorder", "mxdnn:strided_copy", None, perf_counter() - started, None)
    return array


cdef object as_ndarray(const csrc.mx_operand *operand, Desc desc, list slots, bint writable):
    """Its base keeps the memory alive, since a traceback may hold the array for long."""
    owner = slots[operand.slot]
    cdef char *data = (<Array>owner).data if isinstance(owner, Array) else (<Buffer>owner).data
    return expose(&desc.layout, desc.dtype, data + operand.offset, owner, writable)


@cython.final
cdef class Entry:
    cdef object value
    cdef uint64_t last_used


@cython.final
cdef class Cache:
    """At most `limit` plans, or things that hold plans. When full, it drops the older half.

    So do all caches when the plans of the process hold more than `MEMORY_LIMIT`.
    """

    def __init__(self, Py_ssize_t limit):
        self.entries, self.limit = {}, limit
        all_caches.add(ref(self, all_caches.discard))

    def __len__(self):
        return len(self.entries)

    cpdef object get(self, key):
        # Comparing keys may let in another thread, which may replace `self.entries`.
        cdef dict entries = self.entries
        cdef Entry entry = entries.get(key)
        if entry is None:
            return None
        self.clock += 1
        entry.last_used = self.clock
        return entry.value

    cpdef object put(self, key, value):
        cdef Entry entry = Entry()
        self.clock += 1
        entry.value, entry.last_used = value, self.clock
        if len(self.entries) >= self.limit:
            self.keep_latest(self.limit // 2)
            csrc.mx_trim_heap()  # or every thread's heap would stay at its largest size
        # What no cache can drop must not make every new plan drop the others.
        if footprints() > max(MEMORY_LIMIT, footprints_kept + MEMORY_LIMIT // 4):
            halve_caches()
        cdef dict entries = self.entries
        entries[key] = entry
        return value

    cdef int keep_latest(self, Py_ssize_t count) except -1:
        by_age = sorted(list(self.entries.copy().items()), key=last_use, reverse=True)
        self.entries = dict(by_age[:count])
        return 0


def last_use(item):
    return (<Entry>item[1]).last_used


cdef list caches():
    return [cache for weak in list(all_caches) if (cache := weak()) is not None]


cdef int halve_caches() except -1:
    global footprints_kept
    cdef Cache cache
    for cache in caches():
        if len(cache.entries) > ALWAYS_KEPT:
            cache.keep_latest(max(len(cache.entries) // 2, ALWAYS_KEPT))
    footprints_kept = footprints()
    csrc.mx_trim_heap()
    return 0


def clear_plans():
    global footprints_kept
    for cache in caches():
        (<Cache>cache).entries = {}
    footprints_kept = 0
