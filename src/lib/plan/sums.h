/* The sparse matrix of a pyramid: keeps sample points and sums that are made in any order, and may
 * be made again, and lays out in passes those that are still needed. One thread at a time. */
#pragma once

#include "lib/plan/plan.h"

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

st_value_id st_sums_add_empty(struct st_sums *matrix, int pass);

/* Each pass has one open sum at a time. Its terms come from sample points or earlier passes. */
void st_sums_add_term(struct st_sums *matrix, int pass, st_value_id value, float weight);

/* Makes the open sum that of @id, in place of any that it had. If @id is 0 and there are terms, it
 * gets a new one. Returns st_sums_value() of it. */
st_value_id st_sums_end_sum(struct st_sums *matrix, int pass, st_value_id *id);

/* @id, or 0 if that is a sum without terms. */
st_value_id st_sums_value(const struct st_sums *matrix, st_value_id id);

/* Layouts */

/* Forgets the last one. */
void st_sums_begin_layout(struct st_sums *matrix);

/* First come the sums of the last @pass, in the order in which kernels are to find them. Any may be
 * 0, if it is never made again. Returns how many that pass has so far. */
uint32_t st_sums_list_results(struct st_sums *matrix, int pass, const st_value_id ids[], int count);

/* Adds all that those depend on, and sets the counts and passes of @pyramid. The layout depends on
 * the sums alone, not on the order in which they were made. If it @has_slack, some spare sample
 * points follow the others, and empty sums end each pass. */
void st_sums_lay_out(struct st_sums *matrix, bool has_slack, struct st_pyramid *pyramid);

/* Ends the layout. Writes the sums and terms of @pyramid, and the tag of each of its points. */
void st_sums_write(struct st_sums *matrix, const struct st_pyramid *pyramid, uint32_t tags[]);

/* Changes to a layout that has slack. If that runs out, a new layout must follow. */

/* Puts more results side by side. Returns the first's number among the values; 0 if they do not
 * fit. */
uint32_t st_sums_add_results(struct st_sums *matrix, int pass, const st_value_id ids[], int count);

/* Writes into the pyramid of @map, a reviser's latest, the sums that have changed and whatever they
 * newly depend on. Returns false if that does not fit. */
bool st_sums_write_changes(struct st_sums *matrix, struct st_blend_map *map, uint32_t tags[]);

/* The sample points that are not spare. */
uint32_t st_sums_count_points(const struct st_sums *matrix);

/* With the spare ones, in a layout of so many @points. */
uint32_t st_sums_most_points(uint32_t points);
