/* Open MPI's components, as they are found in its memory. */
#ifndef GPUFERRY_MPI_ROUTE_MCA_H
#define GPUFERRY_MPI_ROUTE_MCA_H

#include <stdbool.h>
#include <string.h>

#define SELECTED_PML "mca_pml_base_selected_component"

/* How every one has begun since version 2. */
struct component {
    int interface_version[3];
    char project[16];
    int project_version[3];
    char framework[32];
    int framework_version[3];
    char name[64];
};

static inline bool is_component(const struct component *component, const char *framework, const char *name)
{
    return component && strncmp(component->framework, framework, sizeof component->framework) == 0 &&
           strncmp(component->name, name, sizeof component->name) == 0;
}

#endif
