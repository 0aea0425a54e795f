/* The sparse matrix of a pyramid: keeps sample points and sums that are made in any order, and may
 * be made again, and lays out in passes those that are still needed. One thread at a time. */
#pragma once

#include <glib.h>

#include "kernels/tiles.h"

struct st_sums;

/* Stands for a sample point or a sum for as long as the matrix lasts. 0 is a value that is zero. */
typedef uint32_t st_value_id;

struct st_sums *st_sums_new(void);
void st_sums_free(struct st_sums *matrix);

/* Takes memory for several times what it has, so that it need allocate no more. */
void st_sums_reserve(struct st_sums *matrix);
void st_array_reserve(GArray *array); /* the same for any array that is not cleared */

/* @tag is whatever its maker knows it by. */
st_value_id st_sums_add_point(struct st_sums *matrix, int camera, uint32_t tag);

/* Each pass has one open sum at a time. Its terms come from sample points or earlier passes. */
void st_sums_add_term(struct st_sums *matrix, int pass, st_value_id value, float weight);

/* Makes the open sum that of @id, in place of any that it had. If @id is 0 and there are terms, it
 * gets a new one. Returns st_sums_value() of it. */
st_value_id st_sums_end_sum(struct st_sums *matrix, int pass, st_value_id *id);

/* @id, or 0 if that is a sum without terms. */
st_value_id st_sums_value(const struct st_sums *matrix, st_value_id id);

/* A layout starts with the sums of the last @pass, in the order in which kernels are to find them.
 * Any may be 0. Returns how many that pass has so far. */
uint32_t st_sums_list_results(struct st_sums *matrix, int pass, const st_value_id ids[], int count);

/* Adds all that those depend on, and sets the counts and passes of @pyramid. The layout depends on
 * the sums alone, not on the order in which they were made. */
void st_sums_lay_out(struct st_sums *matrix, struct st_pyramid *pyramid);

/* Ends the layout. Writes its sums and terms, and the tag of each of its points. */
void st_sums_write(struct st_sums *matrix, struct st_sum sums[], struct st_term terms[],
                   uint32_t tags[]);
