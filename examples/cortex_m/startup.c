/* Starts the board, runs the exported main.c, and measures the model's stack. Output goes through semihosting. */
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define PAINTED_WORDS 2048
#define PAINT 0xdeadbeefu
#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xe000ed88u)

extern uint32_t data_image[], data_start[], data_end[], end[], stack_top[];
void initialise_monitor_handles(void);
int main(void);

static unsigned stack_bytes;

/* The linker's --wrap sends main's calls here. Paint that the model leaves alone is stack that it did not use. */
int32_t __real_net_run(const void *input, void *output, void *workspace);

int32_t __wrap_net_run(const void *input, void *output, void *workspace) {
    volatile uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (int depth = 1; depth <= PAINTED_WORDS; ++depth) top[-depth] = PAINT;
    int32_t status = __real_net_run(input, output, workspace);
    for (int depth = 1; depth <= PAINTED_WORDS; ++depth) {
        if (top[-depth] != PAINT && 4u * depth > stack_bytes) stack_bytes = 4u * depth;
    }
    return status;
}

void reset(void) {
    COPROCESSOR_ACCESS |= 0xfu << 20; /* Turns the floating-point unit on. */
    __asm__ volatile("dsb; isb");
    uint32_t *word = data_start;
    for (const uint32_t *image = data_image; word < data_end;) *word++ = *image++;
    while (word < end) *word++ = 0;
    initialise_monitor_handles();
    int status = main();
    printf("stack %u\n", stack_bytes);
    fflush(stdout);
    _exit(status);
}

static void fault(void) {
    puts("the processor faulted");
    _exit(2);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
