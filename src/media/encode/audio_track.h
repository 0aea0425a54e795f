/* A live stream's audio track. The video leads: an audio frame travels in the packet of the video
 * frame during which it begins. So there is audio for exactly as long as there is video, whatever
 * its source does, and whatever a sink drops or cuts, the two stay in sync. One thread at a time.
 */
#pragma once

#include "media/encode/audio_encoder.h"
#include "media/supervisor.h"

struct st_audio_track;

/* How long audio may wait for its video, which the synchroniser holds back for the cameras' offsets
 * or a late sender, and then the encoder. */
int64_t st_audio_max_wait_ns(const struct st_config *config);

/* Control thread. @audio is one of @config's, which it references. Tracks that name the same source
 * share it, as a sound card opens only once: @open lists the sources that are running. */
struct st_audio_track *st_audio_track_new(GList **open, struct st_config *config,
                                          const struct st_audio_config *audio,
                                          struct st_task_group *group);
void st_audio_track_free(struct st_audio_track *track); /* control thread; takes NULL */

/* Whether it already does what @audio of @config asks for. */
bool st_audio_track_matches(const struct st_audio_track *track, const struct st_config *config,
                            const struct st_audio_config *audio);

/* References @video. @loop_ns is when the cameras' files began their current loop, or 0. */
void st_audio_track_push(struct st_audio_track *track, const struct st_packet *video,
                         int64_t loop_ns);

/* The oldest video frame, with its audio, for the caller to free. NULL if there is none, or its
 * audio is about to come; with ST_NO_WAITING for the time, silence stands in for that. */
#define ST_NO_WAITING (INT64_MAX / 2)
struct st_packet *st_audio_track_pop(struct st_audio_track *track, int64_t now_ns);

/* With no video waiting. The audio from here to the next video frame is left out. */
void st_audio_track_pause(struct st_audio_track *track);

struct st_audio_status {
    bool present;
    char source[512];
    const char *encoder; /* a constant */
    struct st_task_health health;
    int64_t silence_ns; /* put in for audio that the source did not give in time */
};

void st_audio_track_status(struct st_audio_track *track, struct st_audio_status *status);
