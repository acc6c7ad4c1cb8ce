// Context switching, in assembly because swapcontext makes a system call and one
// frame of tracking switches millions of times.
#pragma once

namespace emulator {

// Saves the running context in `from` and resumes `to`. A context is a stack pointer.
void switch_context(void** from, void* to) asm("emulator_switch_context");

#if defined(__x86_64__)

asm(R"(
    .text
    .p2align 4
emulator_switch_context:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
)");
constexpr int SAVED_WORDS = 8;  // Six registers, the return address, and alignment padding.
constexpr int RESUME_WORD = 6;

#elif defined(__aarch64__)

asm(R"(
    .text
    .p2align 4
emulator_switch_context:
    sub sp, sp, #160
    stp x19, x20, [sp, #0]
    stp x21, x22, [sp, #16]
    stp x23, x24, [sp, #32]
    stp x25, x26, [sp, #48]
    stp x27, x28, [sp, #64]
    stp x29, x30, [sp, #80]
    stp d8, d9, [sp, #96]
    stp d10, d11, [sp, #112]
    stp d12, d13, [sp, #128]
    stp d14, d15, [sp, #144]
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    ldp x19, x20, [sp, #0]
    ldp x21, x22, [sp, #16]
    ldp x23, x24, [sp, #32]
    ldp x25, x26, [sp, #48]
    ldp x27, x28, [sp, #64]
    ldp x29, x30, [sp, #80]
    ldp d8, d9, [sp, #96]
    ldp d10, d11, [sp, #112]
    ldp d12, d13, [sp, #128]
    ldp d14, d15, [sp, #144]
    add sp, sp, #160
    ret
)");
constexpr int SAVED_WORDS = 20;
constexpr int RESUME_WORD = 11;  // x30

#else
#error "fibers are written for x86-64 and AArch64"
#endif

// A context that starts `entry`, which must never return, on a stack whose top is 16-byte aligned.
inline void* create_context(char* stack_top, void (*entry)()) {
    void** frame = reinterpret_cast<void**>(stack_top) - SAVED_WORDS;
    frame[RESUME_WORD] = reinterpret_cast<void*>(entry);
    return frame;
}

}  // namespace emulator
