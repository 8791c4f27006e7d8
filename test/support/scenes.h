/* For a test program whose arguments name what it is to do. */
#ifndef GPUFERRY_TEST_SCENES_H
#define GPUFERRY_TEST_SCENES_H

#include "support/expect.h"

struct scene {
    const char *name;
    void (*play)(void);
};

/* Plays each that is named, in order. There must be one at least, and none misspelt. */
static inline void scenes_play(const struct scene *scenes, size_t count, char **names)
{
    EXPECT(*names);
    for (; *names; names++) {
        size_t scene = 0;
        while (scene < count && strcmp(*names, scenes[scene].name) != 0)
            scene++;
        EXPECT(scene < count);
        scenes[scene].play();
    }
}

#endif
