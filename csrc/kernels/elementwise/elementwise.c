#include "elementwise.h"

#include <stdbool.h>
#include <string.h>

#include "core/counting.h"
#include "core/parallel.h"

/* A few registers fill a small part of any L1 cache. The gap spreads them over its sets. */
enum { REGISTER_BYTES = 4096, GAP_BYTES = 192, WIDEST = 8 };
enum { TASK_BYTES = 8 * REGISTER_BYTES };

MX_VARIANTS(mx_function_list, mx_float_functions);
MX_VARIANTS(mx_move, mx_move_tile);
extern mx_function_list mx_integer_functions, mx_casts;

mx_function *mx_find_function(const char *name, mx_instructions variant) {
    const mx_named_function *lists[] = {*MX_CHOOSE(mx_float_functions, variant),
                                        mx_integer_functions, mx_casts};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        for (const mx_named_function *each = lists[i]; each->name; each++)
            if (!strcmp(each->name, name)) return each->function;
    return NULL;
}

static int64_t parts(int64_t size, int64_t part) { return (size + part - 1) / part; }

static bool adjoin(const mx_loop *outer, const mx_loop *inner, int operands) {
    for (int i = 0; i < operands; i++)
        if (outer->strides[i] != inner->strides[i] * inner->size) return false;
    return true;
}

static void merge_loops(mx_elementwise *op) {
    mx_loop *loops = op->loops;
    int count = 0;
    for (int i = 0; i < op->loop_count; i++) {
        mx_loop loop = loops[i];
        if (loop.size == 1) continue;
        if (count && adjoin(&loops[count - 1], &loop, op->program->input_count + 1))
            loop.size *= loops[--count].size;
        loops[count++] = loop;
    }
    if (count == 0) loops[count++] = (mx_loop){.size = 1};
    if (count == 1) loops[count++] = loops[0], loops[0] = (mx_loop){.size = 1};
    op->loop_count = count;
}

/* How a tile of an operand reaches the functions. One that is repeated has equal chunks. */
typedef enum { IN_PLACE, REPEATED, BUFFERED } access;

static access access_to(const mx_elementwise *op, int operand) {
    const int64_t stride = op->loops[op->loop_count - 1].strides[operand];
    const int64_t row_stride = op->loops[op->loop_count - 2].strides[operand];
    const bool is_input = operand < op->program->input_count;
    if (op->tile_rows > 1 && row_stride != stride * op->tile_columns)
        return is_input && !row_stride && MX_CHUNK % op->tile_columns == 0 ? REPEATED : BUFFERED;
    if (is_input && !stride) return REPEATED;
    return stride == op->program->itemsizes[operand] ? IN_PLACE : BUFFERED;
}

/* Tiles of up to `room` elements, in whole chunks if that can be. */
static void choose_tiles(mx_elementwise *op, int64_t room) {
    const int64_t rows = op->loops[op->loop_count - 2].size;
    op->tile_columns = mx_smaller(op->loops[op->loop_count - 1].size, room);
    op->tile_rows = mx_smaller(rows, room / op->tile_columns);
    int64_t whole = op->tile_rows;
    while (whole && whole * op->tile_columns % MX_CHUNK) whole--;
    if (whole && op->tile_rows < rows) op->tile_rows = whole;
}

static bool needs_buffers(const mx_elementwise *op) {
    const mx_elementwise_program *program = op->program;
    for (int i = 0; i < program->register_count && program->instruction_count; i++)
        if (i > program->input_count || access_to(op, i) == BUFFERED) return true;
    return false;
}

void mx_elementwise_prepare(mx_elementwise *op) {
    int widest = 1;
    for (int i = 0; i < op->program->register_count; i++)
        if (op->program->itemsizes[i] > widest) widest = op->program->itemsizes[i];
    merge_loops(op);
    choose_tiles(op, TASK_BYTES / widest);
    op->tiles_in_task = needs_buffers(op) ? TASK_BYTES / REGISTER_BYTES : 1;
    choose_tiles(op, TASK_BYTES / widest / op->tiles_in_task);
    op->is_flat = op->program->instruction_count == 1 && op->loop_count == 2 &&
                  op->loops[0].size == 1 && op->loops[1].size % MX_CHUNK == 0;
    for (int i = 0; i <= op->program->input_count; i++) op->is_flat &= access_to(op, i) == IN_PLACE;
}

/* What a buffer holds. For a broadcast input that seldom changes from tile to tile. */
typedef struct {
    const char *source;
    int64_t count;
} contents;

typedef struct {
    const mx_elementwise_program *program;
    mx_move *move;
    access accesses[MX_MOST_OPERANDS];
    mx_matrix tiles[MX_MOST_OPERANDS];
    char *buffers[MX_MOST_REGISTERS];
    contents held[MX_MOST_OPERANDS];
    int64_t masks[MX_MOST_REGISTERS];
} machine;

static void execute(const machine *state, char *const *registers, int64_t count) {
    for (int i = 0; i < state->program->instruction_count; i++) {
        const mx_instruction *step = &state->program->instructions[i];
        const int a = step->sources[0], b = step->sources[1], c = step->sources[2];
        step->function(&(mx_call){count,
                                  registers[step->target],
                                  {registers[a], registers[b], registers[c]},
                                  {state->masks[a], state->masks[b], state->masks[c]},
                                  step->alpha,
                                  step->beta});
    }
}

/* The `count` elements after the `done` in whole chunks are copied into a chunk of their own. */
static void execute_rest(const machine *state, char **registers, int64_t done, int64_t count) {
    const int result = state->program->input_count, *itemsizes = state->program->itemsizes;
    _Alignas(64) char chunks[MX_MOST_OPERANDS][MX_CHUNK * WIDEST];
    for (int i = 0; i < result; i++) {
        if (state->accesses[i] == REPEATED) continue;
        memset(chunks[i], 0, sizeof chunks[i]);
        memcpy(chunks[i], registers[i] + done * itemsizes[i], (size_t)(count * itemsizes[i]));
        registers[i] = chunks[i];
    }
    char *target = registers[result] + done * itemsizes[result];
    registers[result] = chunks[result];
    execute(state, registers, MX_CHUNK);
    memcpy(target, chunks[result], (size_t)(count * itemsizes[result]));
}

static void buffer_input(machine *state, int input, int64_t rows, int64_t columns) {
    const int itemsize = state->program->itemsizes[input];
    const mx_matrix tile = state->tiles[input];
    if (state->accesses[input] == REPEATED) {
        columns = tile.stride ? columns : MX_CHUNK;
        rows = MX_CHUNK / columns;
    }
    contents *held = &state->held[input];
    if (held->source == tile.data && held->count >= rows * columns) return;
    const mx_matrix buffer = {state->buffers[input], columns * itemsize, itemsize};
    state->move(buffer, tile, rows, columns, itemsize);
    *held = (contents){tile.data, rows * columns};
}

static void run_tile(machine *state, int64_t rows, int64_t columns) {
    const mx_elementwise_program *program = state->program;
    const int result = program->input_count, itemsize = program->itemsizes[result];
    if (!program->instruction_count) {
        state->move(state->tiles[result], state->tiles[0], rows, columns, itemsize);
        return;
    }
    char *registers[MX_MOST_REGISTERS];
    for (int i = 0; i < program->register_count; i++) registers[i] = state->buffers[i];
    for (int i = 0; i <= result; i++) {
        if (state->accesses[i] == IN_PLACE)
            registers[i] = state->tiles[i].data;
        else if (i < result)
            buffer_input(state, i, rows, columns);
    }
    const int64_t count = rows * columns, rest = count % MX_CHUNK;
    if (count > rest) execute(state, registers, count - rest);
    if (rest) execute_rest(state, registers, count - rest, rest);
    if (state->accesses[result] == BUFFERED) {
        const mx_matrix buffer = {state->buffers[result], columns * itemsize, itemsize};
        state->move(state->tiles[result], buffer, rows, columns, itemsize);
    }
}

typedef struct {
    const mx_elementwise *op;
    char *const *operands;
    int64_t begin, end; /* tiles */
} job;

/* How far a loop advances from one tile to the next. */
static int64_t step_of(const mx_elementwise *op, int loop) {
    const int inner_loops = op->loop_count - 1 - loop;
    return inner_loops == 0 ? op->tile_columns : inner_loops == 1 ? op->tile_rows : 1;
}

static void run_tiles(const job *work, machine *state, int64_t begin, int64_t end) {
    const mx_elementwise *op = work->op;
    const mx_loop *loops = op->loops;
    const int last = op->loop_count - 1;
    int64_t index[MX_MOST_LOOPS], outer = begin;
    for (int loop = last; loop >= 0; loop--) {
        const int64_t step = step_of(op, loop), count = parts(loops[loop].size, step);
        index[loop] = outer % count * step, outer /= count;
    }
    for (; begin < end; begin++) {
        for (int i = 0; i <= op->program->input_count; i++) {
            int64_t offset = 0;
            for (int loop = 0; loop <= last; loop++) offset += index[loop] * loops[loop].strides[i];
            state->tiles[i].data = work->operands[i] + offset;
        }
        run_tile(state, mx_smaller(op->tile_rows, loops[last - 1].size - index[last - 1]),
                 mx_smaller(op->tile_columns, loops[last].size - index[last]));
        for (int loop = last; loop >= 0; index[loop--] = 0)
            if ((index[loop] += step_of(op, loop)) < loops[loop].size) break;
    }
}

/* With no `tasks`, it runs every tile. */
static int work_on_tiles(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const mx_elementwise *op = work->op;
    const mx_elementwise_program *program = op->program;
    const mx_loop *columns = &op->loops[op->loop_count - 1], *rows = columns - 1;
    _Alignas(64) char memory[program->register_count][REGISTER_BYTES + GAP_BYTES];
    machine state;
    state.program = program, state.move = MX_CHOOSE(mx_move_tile, program->variant);
    for (int i = 0; i < program->register_count; i++)
        state.buffers[i] = memory[i], state.masks[i] = -1;
    for (int i = 0; i <= program->input_count; i++) {
        state.accesses[i] = access_to(op, i), state.held[i].source = NULL;
        state.tiles[i] = (mx_matrix){NULL, rows->strides[i], columns->strides[i]};
        if (state.accesses[i] == REPEATED) state.masks[i] = MX_CHUNK - 1;
    }
    if (!tasks) run_tiles(work, &state, work->begin, work->end);
    for (int64_t task; tasks && (task = mx_next_task(tasks, worker)) >= 0;)
        run_tiles(work, &state, task * op->tiles_in_task,
                  mx_smaller((task + 1) * op->tiles_in_task, work->end));
    return 0;
}

static void work_on_stretch(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    work_on_tiles(&(job){work->op, work->operands, begin, end}, NULL, 0);
}

static void run_chunks(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const mx_elementwise_program *program = work->op->program;
    char *registers[MX_MOST_OPERANDS];
    machine state;
    state.program = program;
    for (int i = 0; i <= program->input_count; i++) {
        registers[i] = work->operands[i] + begin * MX_CHUNK * program->itemsizes[i];
        state.masks[i] = -1;
    }
    execute(&state, registers, (end - begin) * MX_CHUNK);
}

int mx_elementwise_routine(const void *parameters, char *const *operands, int threads) {
    const mx_elementwise *op = parameters;
    job work = {op, operands, 0, 1};
    if (op->is_flat) {
        mx_parallel(threads, op->loops[1].size / MX_CHUNK, run_chunks, &work);
        return 0;
    }
    for (int loop = 0; loop < op->loop_count; loop++)
        work.end *= parts(op->loops[loop].size, step_of(op, loop));
    const int64_t tasks = parts(work.end, op->tiles_in_task);
    if (threads == 1 || tasks == 1) return work_on_tiles(&work, NULL, 0);
    if (op->program->instruction_count)
        return mx_share_tasks(threads, threads, tasks, work_on_tiles, &work);
    /* A copy is bound by memory, so a core gains more from keeping its lines than from help. */
    mx_parallel(threads, work.end, work_on_stretch, &work);
    return 0;
}
