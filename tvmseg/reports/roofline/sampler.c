/* Notes where one thread is at each tick of a timer. sampling.py loads this beside a bundle.

   It is compiled against musl's headers and linked against nothing, so that no C library has to be
   built. These few types and functions are the same in every 64-bit Linux library. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

static uint64_t *places;
static volatile long count, capacity;
static int timer;
static struct sigaction before;

static void note(int signal, siginfo_t *info, void *context) {
  const mcontext_t *registers = &((ucontext_t *)context)->uc_mcontext;
  if (count == capacity) return;
#ifdef __x86_64__
  places[count++] = registers->gregs[REG_RIP];
#else
  places[count++] = registers->pc;
#endif
}

/* Returns 0, or -1 if the system has no timer to give. */
int start_sampling(uint64_t *memory, long length, long nanoseconds) {
  /* Not a clock of processor time: those only fire on the scheduler's tick, every few ms. */
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
  event.sigev_notify_thread_id = syscall(SYS_gettid);
  if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer)) return -1;
  places = memory, capacity = length, count = 0;
  struct sigaction action = {.sa_sigaction = note, .sa_flags = SA_SIGINFO | SA_RESTART};
  sigaction(SIGPROF, &action, &before);
  struct itimerspec period = {{0, nanoseconds}, {0, nanoseconds}};
  syscall(SYS_timer_settime, timer, 0, &period, NULL);
  return 0;
}

/* Returns how many places were noted. A last tick arrives before the old handler is back. */
long stop_sampling(void) {
  syscall(SYS_timer_delete, timer);
  sigaction(SIGPROF, &before, NULL);
  return count;
}
