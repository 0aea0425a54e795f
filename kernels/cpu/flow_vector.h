/* The flow's passes in this build's vectors, for one section each. They give the reference's bits.
 * Their files ask for -O3, since they count on short loops being unrolled. */
#pragma once

#include "kernels/flow.h"

void st_flow_score_vectorised(const struct st_flow_job *job, int number);
void st_flow_survey_vectorised(const struct st_flow_job *job, int number);
void st_flow_sweep_vectorised(const struct st_flow_job *job, int number);
void st_flow_refine_vectorised(const struct st_flow_job *job, int number);
