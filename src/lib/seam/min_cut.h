/* A two-label graph cut. Splits items into those that are taken and those that are left, at the
 * least cost: a maximum flow, by push-relabel. One thread at a time. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct st_min_cut StMinCut;

/* Room for problems of up to so many @items and pairwise costs. Nothing else allocates. */
struct st_min_cut *st_min_cut_new(int items, int pairs);
void st_min_cut_free(struct st_min_cut *cut);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StMinCut, st_min_cut_free)

/* Starts a problem of @items, numbered from 0, with no costs yet. */
void st_min_cut_begin(struct st_min_cut *cut, int items);

/* It costs @gain more to leave @item than to take it. That may be negative, and it adds up. */
void st_min_cut_add_unary(struct st_min_cut *cut, int item, int gain);

/* It costs @cost, from 0 to INT16_MAX, to take just one of @a and @b. The search starts from the
 * @flow from @a to @b, and leaves its own there. Any flow gives the same answer, and that of a
 * similar problem gives it soonest. */
void st_min_cut_add_pairwise(struct st_min_cut *cut, int a, int b, int cost, int16_t *flow);

/* Of the cheapest answers, finds the one that takes least. */
void st_min_cut_solve(struct st_min_cut *cut);
bool st_min_cut_takes(const struct st_min_cut *cut, int item);
