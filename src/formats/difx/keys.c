#include "formats/difx/keys.h"

#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

const rv_im_quantity rv_im_quantities[RV_N_POLY_QUANTITIES] = {
    [RV_POLY_DELAY_S] = {"DELAY (us)", 1e6},
    [RV_POLY_DRY_S] = {"DRY (us)", 1e6},
    [RV_POLY_WET_S] = {"WET (us)", 1e6},
    [RV_POLY_AZIMUTH_RAD] = {"AZ", 180 / M_PI},
    [RV_POLY_ELEVATION_RAD] = {"EL GEOM", 180 / M_PI},
    [RV_POLY_U_M] = {"U (m)", 1},
    [RV_POLY_V_M] = {"V (m)", 1},
    [RV_POLY_W_M] = {"W (m)", 1},
};

bool rv_difx_next_key(rv_lines *lines, rv_difx_key *key)
{
    while (rv_lines_next(lines)) {
        char *colon = strchr(lines->text, ':'), *rest;
        if (!colon || strchr("#@", *lines->text))
            continue;
        *colon = '\0';
        *key = (rv_difx_key){.place = lines->place, .value = rv_trim(colon + 1)};
        int n_indices = 0, first, last;
        for (char *word = strtok_r(lines->text, " \t", &rest); word;
             word = strtok_r(NULL, " \t", &rest)) {
            bool is_index = n_indices < 2 && rv_parse_range(word, &first, &last) && first == last;
            if (is_index)
                key->index[n_indices++] = first;
            rv_append(key->pattern, sizeof key->pattern, "%s%s", *key->pattern ? " " : "",
                      is_index ? "#" : word);
        }
        for (char *c = key->pattern; *c; c++)
            *c = (char)toupper((unsigned char)*c);
        return true;
    }
    return false;
}

rv_difx_label rv_difx_key_label(const char *pattern, const int index[2])
{
    rv_difx_label label = {""};
    const char *mark;
    for (int i = 0; i < 2 && (mark = strchr(pattern, '#')); i++, pattern = mark + 1)
        rv_append(label.text, sizeof label.text, "%.*s%d", (int)(mark - pattern), pattern,
                  index[i]);
    rv_append(label.text, sizeof label.text, "%s", pattern);
    return label;
}

bool rv_difx_key_is(const rv_difx_key *key, const char *pattern)
{
    return strcmp(key->pattern, pattern) == 0;
}

rv_status rv_difx_integer(const rv_difx_key *key, int low, int high, int *value, rv_error *err)
{
    double number;
    if (!rv_parse_real(key->value, &number) || number < low || number > high ||
        number != floor(number))
        return rv_fail_at(key->place, err, "%s is '%.40s'. Give a whole number from %d to %d.",
                          rv_difx_key_label(key->pattern, key->index).text, key->value, low, high);
    *value = (int)number;
    return RV_OK;
}

rv_status rv_difx_name(const rv_difx_key *key, char *name, size_t size, rv_error *err)
{
    if (!rv_copy_name(name, size, key->value))
        return rv_fail_at(key->place, err, "%s is '%.60s'. Give a name of 1 to %zu characters.",
                          rv_difx_key_label(key->pattern, key->index).text, key->value, size - 1);
    return RV_OK;
}
