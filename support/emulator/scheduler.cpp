// Runs a grid on one host thread: block after block, and each CUDA thread as a fiber.
//
// A thread runs until it blocks, and a warp until all its lanes reach a barrier. That is the
// largest skew that CUDA allows, so a missing barrier produces a wrong result.
#include "scheduler.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "fibers.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace emulator {

Launch launch;

namespace {

constexpr int WARP_SIZE = 32;
constexpr int MAX_THREADS = 1024;
// Not a power of two, or the tops of all stacks would compete for the same cache lines.
constexpr int STACK_BYTES = 64 * 1024 + 320;

enum class State { unstarted, ready, at_exchange, at_barrier, finished };

struct Thread {
    State state;
    uint3 index;
    void* context;
    char* stack_top;
    int barrier_line;
    char operation;
    unsigned mask;
    unsigned participant_mask;
    unsigned long long value;
};

Thread threads[MAX_THREADS];
Thread* current_thread;
int thread_count;
void (*kernel_body)();
void* scheduler_context;

alignas(16) char stacks[MAX_THREADS][STACK_BYTES];
// Last in, first out, so that threads which never block all reuse one cached stack.
char* free_stacks[MAX_THREADS];
int free_stack_count;

unsigned long long exchange_values[WARP_SIZE];
int pending_true_count, true_count;
SharedVariable* shared_variables;
char error_message[256];

// Visits 0 .. count - 1 ascending, descending or with a prime stride, depending on `seed`.
struct Permutation {
    unsigned long long count, step, position;

    Permutation(unsigned long long count, unsigned seed) : count(count) {
        constexpr unsigned long long PRIME = 2147483659;  // Coprime to every valid count.
        const unsigned long long steps[] = {1, count - 1, PRIME % count};
        const unsigned long long before_first[] = {count - 1, 0, seed % count};
        step = steps[seed % 3];
        position = before_first[seed % 3];
    }

    unsigned long long next() {
        position += step;
        if (position >= count) position -= count;
        return position;
    }
};

uint3 unravel_index(unsigned long long flat_index, dim3 size) {
    return {
        unsigned(flat_index % size.x), unsigned(flat_index / size.x % size.y),
        unsigned(flat_index / size.x / size.y)};
}

void record_error(const char* message) {
    snprintf(
        error_message, sizeof error_message, "%s, in block (%u, %u, %u) at thread (%u, %u, %u)",
        message, blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z);
}

void yield_to_scheduler(State state) {
    current_thread->state = state;
    switch_context(&current_thread->context, scheduler_context);
}

void thread_main() {
    kernel_body();
    free_stacks[free_stack_count++] = current_thread->stack_top;
    yield_to_scheduler(State::finished);
}

void resume_thread(Thread& thread) {
    if (thread.state == State::unstarted) {
        thread.stack_top = free_stacks[--free_stack_count];
        thread.context = create_context(thread.stack_top, thread_main);
    }
    current_thread = &thread;
    threadIdx = thread.index;
    switch_context(&scheduler_context, thread.context);
}

// Unblocks each group whose lanes have all reached the exchange. Exited lanes are ignored.
bool complete_exchanges(Thread* warp, int width) {
    unsigned live_lanes = 0, ungrouped_lanes = 0;
    for (int lane = 0; lane < width; ++lane) {
        live_lanes |= unsigned(warp[lane].state != State::finished) << lane;
        ungrouped_lanes |= unsigned(warp[lane].state == State::at_exchange) << lane;
    }
    bool has_progress = false;
    while (ungrouped_lanes) {
        const Thread& first = warp[__builtin_ctz(ungrouped_lanes)];
        unsigned group = 0;
        for (unsigned remaining = ungrouped_lanes; remaining; remaining &= remaining - 1) {
            const Thread& other = warp[__builtin_ctz(remaining)];
            if (other.mask == first.mask && other.operation == first.operation)
                group |= remaining & -remaining;
        }
        ungrouped_lanes &= ~group;
        if (group != (first.mask & live_lanes)) continue;
        for (unsigned remaining = group; remaining; remaining &= remaining - 1) {
            const int lane = __builtin_ctz(remaining);
            exchange_values[lane] = warp[lane].value;
            warp[lane].participant_mask = group;
            warp[lane].state = State::ready;
        }
        has_progress = true;
    }
    return has_progress;
}

void run_warp(Thread* warp, int width, unsigned seed) {
    const Permutation lanes(width, seed);
    for (;;) {
        bool is_exchanging = false;
        Permutation order = lanes;
        for (int iteration = 0; iteration < width; ++iteration) {
            Thread& thread = warp[order.next()];
            if (thread.state == State::unstarted || thread.state == State::ready)
                resume_thread(thread);
            if (*error_message) return;
            is_exchanging |= thread.state == State::at_exchange;
        }
        if (!is_exchanging) return;
        if (!complete_exchanges(warp, width)) {
            return record_error(
                "deadlock: a warp operation waits for a lane that never reaches it");
        }
    }
}

// Releases the block from its barrier. Returns false if the block has finished or failed.
bool release_barrier() {
    const State state = threads[0].state;
    for (int rank = 0; rank < thread_count; ++rank) {
        Thread& thread = threads[rank];
        const bool is_waiting = thread.state == State::at_barrier;
        if (thread.state != state ||
            (is_waiting && thread.barrier_line != threads[0].barrier_line)) {
            threadIdx = thread.index;
            record_error(
                thread.state != state ? "divergent barrier: some threads exited while others wait"
                                      : "divergent barrier: threads wait at different lines");
            return false;
        }
        if (is_waiting) thread.state = State::ready;
    }
    true_count = pending_true_count;
    pending_true_count = 0;
    return state == State::at_barrier;
}

void poison_variable(const SharedVariable& variable) {
    unsigned long offset = 0;
    for (; offset + sizeof POISON <= variable.size; offset += sizeof POISON) {
        memcpy(variable.bytes + offset, &POISON, sizeof POISON);
    }
    memcpy(variable.bytes + offset, &POISON, variable.size - offset);
}

void run_block(unsigned seed) {
    for (auto* variable = shared_variables; variable; variable = variable->next)
        poison_variable(*variable);
    for (int rank = 0; rank < thread_count; ++rank) threads[rank].state = State::unstarted;
    const int warp_count = (thread_count + WARP_SIZE - 1) / WARP_SIZE;
    do {
        Permutation order(warp_count, seed);
        for (int iteration = 0; iteration < warp_count; ++iteration) {
            const int first = order.next() * WARP_SIZE;
            const int remaining = thread_count - first;
            run_warp(threads + first, remaining < WARP_SIZE ? remaining : WARP_SIZE, seed);
            if (*error_message) return;
        }
    } while (release_barrier());
}

// Within its scope, a fault in a kernel fails the launch instead of terminating the process.
class FaultHandlers {
    static constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
    static constexpr int COUNT = sizeof SIGNALS / sizeof *SIGNALS;
    struct sigaction previous[COUNT];

    static void handle_signal(int signal) {
        if (signal == SIGFPE) fail_launch("integer division by zero");
        if (signal == SIGSEGV || signal == SIGBUS) fail_launch("memory access out of bounds");
        fail_launch("array index out of bounds, or misaligned access");  // traps of -fsanitize
    }

   public:
    FaultHandlers() {
        struct sigaction action = {};
        action.sa_handler = handle_signal;
        action.sa_flags = SA_NODEFER;  // The handler never returns to unblock the signal.
        for (int i = 0; i < COUNT; ++i) sigaction(SIGNALS[i], &action, &previous[i]);
    }
    ~FaultHandlers() {
        for (int i = 0; i < COUNT; ++i) sigaction(SIGNALS[i], &previous[i], nullptr);
    }
};

// Within its scope, denormal numbers are flushed to zero, as in kernels that CuPy compiles.
class FlushToZero {
#if defined(__x86_64__)
    static constexpr unsigned long FLUSH_BITS = 0x8040;
    static unsigned long read_mode() {
        return __builtin_ia32_stmxcsr();
    }
    static void write_mode(unsigned long mode) {
        __builtin_ia32_ldmxcsr(mode);
    }
#else
    static constexpr unsigned long FLUSH_BITS = 1 << 24;
    static unsigned long read_mode() {
        unsigned long mode;
        asm volatile("mrs %0, fpcr" : "=r"(mode));
        return mode;
    }
    static void write_mode(unsigned long mode) {
        asm volatile("msr fpcr, %0" : : "r"(mode));
    }
#endif
    const unsigned long previous = read_mode();

   public:
    FlushToZero() {
        write_mode(previous | FLUSH_BITS);
    }
    ~FlushToZero() {
        write_mode(previous);
    }
};

}  // namespace

const char* run_grid(Launch* requested, void (*thread_body)()) {
    launch = *requested;
    gridDim = launch.grid;
    blockDim = launch.block;
    kernel_body = thread_body;
    *error_message = 0;
    pending_true_count = 0;
    thread_count = free_stack_count = blockDim.x * blockDim.y * blockDim.z;
    for (int rank = 0; rank < thread_count; ++rank) {
        threads[rank].index = unravel_index(rank, blockDim);
        free_stacks[rank] = stacks[rank] + STACK_BYTES;
    }

    const FaultHandlers fault_handlers;
    const FlushToZero flush_to_zero;
    Permutation order(1ull * gridDim.x * gridDim.y * gridDim.z, launch.seed);
    for (unsigned long long iteration = 0; iteration < order.count && !*error_message;
         ++iteration) {
        blockIdx = unravel_index(order.next(), gridDim);
        run_block(launch.seed + iteration);
    }
    *requested = launch;
    return *error_message ? error_message : nullptr;
}

void fail_launch(const char* message) {
    record_error(message);
    yield_to_scheduler(State::finished);
    __builtin_unreachable();
}

int wait_at_barrier(int line, bool predicate) {
    launch.reached_barrier = true;
    if (launch.remove_barriers) return predicate ? thread_count : 0;
    current_thread->barrier_line = line;
    pending_true_count += predicate;
    yield_to_scheduler(State::at_barrier);
    return true_count;
}

int get_lane() {
    return (current_thread - threads) % WARP_SIZE;
}

Exchange exchange_operands(char operation, unsigned mask, unsigned long long value) {
    if (!(mask >> get_lane() & 1)) fail_launch("a lane is missing from its own warp mask");
    current_thread->operation = operation;
    current_thread->mask = mask;
    current_thread->value = value;
    yield_to_scheduler(State::at_exchange);
    return {current_thread->participant_mask, exchange_values};
}

SharedVariable::SharedVariable(const volatile void* address, unsigned long size)
    : bytes((unsigned char*)address), size(size), next(shared_variables) {
    shared_variables = this;
    poison_variable(*this);
}

}  // namespace emulator
