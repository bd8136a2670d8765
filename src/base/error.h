/* Errors are returned, never printed: a status, and a sentence for the user. */
#ifndef RV_BASE_ERROR_H
#define RV_BASE_ERROR_H

/* The values are the program's exit statuses. */
typedef enum {
    RV_OK = 0,
    RV_DIFFERENT = 1, /* a comparison or self-test found a difference */
    RV_USAGE = 2,
    RV_INPUT = 3, /* unusable input */
    RV_IO = 4,    /* I/O, memory or device failure */
    RV_STOPPED = 75,
} rv_status;

typedef struct {
    char text[2048]; /* names the file, the cause and the remedy */
} rv_error;

#define RV_PRINTF(string, first) __attribute__((format(printf, string, first)))

/* Formats `err`. "%m" stands for strerror(errno). */
void rv_error_set(rv_error *err, const char *format, ...) RV_PRINTF(2, 3);

/* Fills `err` and yields `status`: `return rv_fail(err, RV_INPUT, "%s: ...", path);` */
#define rv_fail(err, status, ...) (rv_error_set(err, __VA_ARGS__), (status))

#define rv_out_of_memory(err)                                                                      \
    rv_fail(err, RV_IO, "out of memory. Give the job more, or lower --threads or --memory.")

/* Returns from the calling function unless `call` gives RV_OK. */
#define RV_TRY(call)                                                                               \
    do {                                                                                           \
        rv_status tried_ = (call);                                                                 \
        if (tried_ != RV_OK)                                                                       \
            return tried_;                                                                         \
    } while (0)

#endif
