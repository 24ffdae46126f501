/* Stands where a bundle's kernels would, so that every device that runs a bundle runs a trial. One
   call runs each candidate on each input for its outputs, and then times them in turns. */
#include <stddef.h>

#include "model.h"

#define HIDDEN __attribute__((visibility("hidden")))
#define NOINLINE __attribute__((noinline))

enum { CANDIDATES = $candidates, INPUTS = $inputs, SLOTS = $slots, ROUNDS = $rounds };
/* The last candidate left the caches full of its own. */
enum { WARM_UP_CALLS = 3, STACK_WORDS = 4096, PAINT = 0x5A5A5A5A, UNWRITTEN = 0xFF };
static const size_t INPUT_BYTES = $input_bytes, RESULT_BYTES = $result_bytes;
static const int64_t NANOSECONDS = $nanoseconds;

/* As in glibc, musl and Bionic alike. */
typedef struct { long seconds, nanoseconds; } Time;
int clock_gettime(int, Time *);
unsigned alarm(unsigned);

#if TVMSEG_THREADS > 1
#define AND_CALL , call
#define AND_CALL_PARAMETER , void *call
#else
#define AND_CALL
#define AND_CALL_PARAMETER
#endif

typedef void Kernels(const char *, $output_types, int32_t *, void *, const void * AND_CALL_PARAMETER);
HIDDEN Kernels $kernels;
static Kernels *const all_kernels[] = {$kernels};

static struct {
  int candidate;
  const char *input;
  char *results;
  int64_t *slots, last;
} now;

static int64_t clock_now(void) {
  Time time;
  clock_gettime(1, &time);
  return time.seconds * (int64_t)1000000000 + time.nanoseconds;
}

/* A batch's tasks all do the same, so the first one speaks for them. */
HIDDEN int32_t tvmseg_stamp(int32_t slot, int32_t task) {
  if (task || !now.slots) return 0;
  int64_t time = clock_now();
  now.slots[slot] += time - now.last;
  now.last = time;
  return 0;
}

#if TVMSEG_THREADS > 1
typedef void Task(const char *, $output_types, void *, const void *, int, int, int, int);
HIDDEN Task $tasks;

HIDDEN void tvmseg_run_task(const void *inputs, void *results, void *stacks, void *times,
                            void *workspace, const void *weights, int step, int first, int slot,
                            int task) {
  static Task *const all_tasks[] = {$tasks};
  all_tasks[now.candidate](now.input, $outputs, workspace, weights, step, first, slot, task);
}
#endif

/* Paints the stack below the caller's; or finds how many bytes of the paint have been touched. */
static NOINLINE int32_t stack_paint(int paints) {
  volatile uint32_t words[STACK_WORDS];
  int n = 0;
  if (paints) while (n < STACK_WORDS) words[n++] = PAINT;
  else while (n < STACK_WORDS && words[n] == PAINT) n++;
  return 4 * (STACK_WORDS - n);
}

#define RUN(status) \
  all_kernels[now.candidate](now.input, $outputs, status, workspace, weights AND_CALL)

/* `times` is [rounds, candidates, inputs, slots], and its last slot has the whole call. */
HIDDEN void tvmseg_run_kernels(const char *inputs, char *results, int32_t *stacks, int64_t *times,
                               int32_t *status, char *workspace,
                               const void *weights AND_CALL_PARAMETER) {
  /* The alarm ends a candidate that hangs, even on a board that has lost its link. */
  unsigned patience = 0;
  int32_t refuses;
  *status = 0;
  now.slots = NULL;
  __builtin_memset(results, UNWRITTEN, CANDIDATES * INPUTS * RESULT_BYTES);
  for (now.candidate = 0; now.candidate < CANDIDATES; now.candidate++) {
    int64_t start = clock_now();
    alarm(patience);
    stack_paint(1);
    for (int n = 0; n < INPUTS; n++) {
      now.input = inputs + n * INPUT_BYTES;
      now.results = results + (now.candidate * INPUTS + n) * RESULT_BYTES;
      RUN(&refuses);
      if (refuses) __builtin_memset(now.results, UNWRITTEN, RESULT_BYTES);
    }
    stacks[now.candidate] = stack_paint(0);
    if (!patience) patience = 5 + ((clock_now() - start) >> 24); /* 60 times the first one's. */
  }

  /* Aligned, and with one place for the results, as in a caller's loop. */
  char *copies = workspace + $own_bytes;
  now.results = copies + INPUTS * INPUT_BYTES;
  if (NANOSECONDS) __builtin_memcpy(copies, inputs, INPUTS * INPUT_BYTES);
  __builtin_memset(times, 0, sizeof *times * ROUNDS * CANDIDATES * INPUTS * SLOTS);
  int64_t deadline = clock_now() + NANOSECONDS;
  for (int round = 0; round < ROUNDS && NANOSECONDS && (!round || now.last < deadline); round++)
    for (now.candidate = 0; now.candidate < CANDIDATES; now.candidate++) {
      alarm(patience);
      for (int n = -WARM_UP_CALLS; n < INPUTS; n++) {
        now.input = copies + (n + WARM_UP_CALLS * INPUTS) % INPUTS * INPUT_BYTES;
        now.slots = n < 0 ? NULL : times;
        int64_t start = now.last = clock_now();
        RUN(&refuses);
        if (n < 0) continue;
        times[SLOTS - 1] = clock_now() - start;
        times += SLOTS;
      }
    }
  alarm(0);
}
