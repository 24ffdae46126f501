/* The threads that model.so and the static programs give to a bundle's launch hook.

   TVM's pool needs TVM's runtime, and OpenMP's needs its library; neither survives fork(). This
   file is compiled once for glibc, musl and Bionic, so it declares the little that it uses. */
#include <asm/unistd.h>
#include <stdint.h>

#include "entries.h"

long syscall(long, ...);
int getpid(void);
int pthread_create(uintptr_t *, const void *, void *(*)(void *), void *);
int pthread_join(uintptr_t, void **);

#ifdef __arm__
/* ARMv6's barrier would trap into a 64-bit kernel. The processor is checked before any is used. */
#pragma clang attribute push(__attribute__((target("db"))), apply_to = function)
#endif

/* Each lasts about 0.1 ms in all, which spans the gaps between launches and between calls. */
#if defined(__x86_64__)
enum { SPINS = 4096 };
#define PAUSE "pause"
#elif defined(__aarch64__)
enum { SPINS = 8192 };
#define PAUSE "isb"
#else
enum { SPINS = 16384 };
#define PAUSE "yield"
#endif

enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129 };
enum { IDLE, OFFERED, TAKEN, STOPPED, HAS_SLEEPER = 4 };

/* A thread gets the same tasks in every launch, so its part of the weights stays in its cache. */
typedef struct {
  tvmseg_task task;
  void *closure;
  int first, step, tasks;
} Share;

typedef struct {
  _Alignas(128) int state; /* Each has its own cache lines. */
  Share share;
  uintptr_t thread;
} Worker;

static struct {
  int borrower, owner; /* Processes: a forked child inherits this memory, but no worker. */
  int count;
  Worker workers[TVMSEG_THREADS - 1];
} pool;

static int state_of(Worker *worker) { return __atomic_load_n(&worker->state, __ATOMIC_ACQUIRE); }

static int change(Worker *worker, int from, int to) {
  return __atomic_compare_exchange_n(&worker->state, &from, to, 0, __ATOMIC_ACQUIRE,
                                     __ATOMIC_ACQUIRE);
}

static void announce(Worker *worker, int state) {
  if (__atomic_exchange_n(&worker->state, state, __ATOMIC_RELEASE) & HAS_SLEEPER)
    syscall(__NR_futex, &worker->state, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

static void wait_while(Worker *worker, int state) {
  for (int spin = 0; spin < SPINS; spin++) {
    if (state_of(worker) != state) return;
    __asm__ volatile(PAUSE);
  }
  change(worker, state, state | HAS_SLEEPER);
  while (state_of(worker) == (state | HAS_SLEEPER))
    syscall(__NR_futex, &worker->state, FUTEX_WAIT_PRIVATE, state | HAS_SLEEPER, NULL);
}

static void run(Share share) {
  for (int task = share.first; task < share.tasks; task += share.step)
    share.task(share.closure, task);
}

static void *work(void *self) {
  for (Worker *worker = self; state_of(worker) != STOPPED; wait_while(worker, IDLE))
    if (change(worker, OFFERED, TAKEN)) {
      run(worker->share);
      announce(worker, IDLE);
    }
  return NULL;
}

void launch_on_pool(tvmseg_task task, void *closure, int tasks, void *context) {
  int helpers = pool.count < tasks - 1 ? pool.count : tasks - 1;
  for (int n = 0; n < helpers; n++) {
    pool.workers[n].share = (Share){task, closure, n + 1, helpers + 1, tasks};
    announce(pool.workers + n, OFFERED);
  }
  run((Share){task, closure, 0, helpers + 1, tasks});
  /* A worker that is still waking, or has no core, is not waited for. */
  for (int n = 0; n < helpers; n++)
    if (change(pool.workers + n, OFFERED, IDLE)) run(pool.workers[n].share);
  for (int n = 0; n < helpers; n++) wait_while(pool.workers + n, TAKEN);
}

/* More threads than this would spin in each other's way. */
static int usable_cores(void) {
  unsigned long mask[128 / sizeof(long)] = {0};
  if (syscall(__NR_sched_getaffinity, 0, sizeof mask, mask) < 0) return TVMSEG_THREADS;
  int cores = 0;
  for (size_t word = 0; word < sizeof mask / sizeof *mask; word++)
    for (unsigned long bits = mask[word]; bits; bits &= bits - 1) cores++;
  return cores;
}

/* If the system refuses a thread, the others take its tasks. */
static void start_workers(int process) {
  pool.owner = process;
  int cores = usable_cores(), wanted = (cores < TVMSEG_THREADS ? cores : TVMSEG_THREADS) - 1;
  for (pool.count = 0; pool.count < wanted; pool.count++) {
    Worker *worker = pool.workers + pool.count;
    worker->state = IDLE;
    if (pthread_create(&worker->thread, NULL, work, worker)) break;
  }
}

static int reserve(int process) {
  return __atomic_exchange_n(&pool.borrower, process, __ATOMIC_ACQUIRE) != process;
}

int borrow_pool(void) {
  int process = getpid();
  if (check_processor() || !reserve(process)) return 0;
  if (pool.owner != process) start_workers(process);
  return 1;
}

void return_pool(void) { __atomic_store_n(&pool.borrower, 0, __ATOMIC_RELEASE); }

/* The workers must be gone before dlclose() unmaps their code. Only at exit can a call be under
   way, and then they are left to it. */
__attribute__((destructor)) static void stop_workers(void) {
  int process = getpid();
  if (pool.owner != process || !reserve(process)) return;
  for (int n = 0; n < pool.count; n++) announce(pool.workers + n, STOPPED);
  for (int n = 0; n < pool.count; n++) pthread_join(pool.workers[n].thread, NULL);
}

#ifdef __arm__
#pragma clang attribute pop
#endif
