/* Lets threads use something in a fixed order, whichever of them is ready first. */
#ifndef RV_PIPELINE_TURNS_H
#define RV_PIPELINE_TURNS_H

#include <pthread.h>
#include <stdint.h>

/* Guards any number of counters, each of the turns that have been taken at one thing. */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t passed;
} rv_turns;

#define RV_TURNS_INITIALIZER                                                                       \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER                                        \
    }

static inline void rv_await_turn(rv_turns *turns, const int64_t *taken, int64_t turn)
{
    pthread_mutex_lock(&turns->lock);
    while (*taken != turn)
        pthread_cond_wait(&turns->passed, &turns->lock);
    pthread_mutex_unlock(&turns->lock);
}

static inline void rv_pass_turn(rv_turns *turns, int64_t *taken)
{
    pthread_mutex_lock(&turns->lock);
    ++*taken;
    pthread_cond_broadcast(&turns->passed);
    pthread_mutex_unlock(&turns->lock);
}

#endif
