/* The kernels of kernels/pulsar.h, as the table STEPS. See lanes.h for what must come first. */
#include "kernels/vector/beams.h"
#include "kernels/vector/boxcars.h"
#include "kernels/vector/profiles.h"
#include "kernels/vector/rows.h"
#include "kernels/vector/tones.h"

const rv_pulsar_steps STEPS = {beams,   add_rows,  boxcars, drifts,  harmonics, fold,
                               measure, normalise, halve,   moments, stack,     best_window};
