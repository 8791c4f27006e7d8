#include "mpi/datatype/operator.h"

#include <stddef.h>
#include <string.h>

#include "mpi/datatype/type.h"

#define BIT(op) (1u << (op))

enum {
    ARITHMETIC = BIT(REDUCE_SUM) | BIT(REDUCE_PRODUCT),
    ORDERED = BIT(REDUCE_MAX) | BIT(REDUCE_MIN) | ARITHMETIC,
    LOGICAL = BIT(REDUCE_LOGICAL_AND) | BIT(REDUCE_LOGICAL_OR) | BIT(REDUCE_LOGICAL_XOR),
    BITWISE = BIT(REDUCE_BIT_AND) | BIT(REDUCE_BIT_OR) | BIT(REDUCE_BIT_XOR),
    LOCATING = BIT(REDUCE_MAX_LOCATION) | BIT(REDUCE_MIN_LOCATION),
    C_INTEGER = ORDERED | LOGICAL | BITWISE,
};

static int position_of(MPI_Op op)
{
    const MPI_Op operators[] = {MPI_MAX,  MPI_MIN,  MPI_SUM, MPI_PROD, MPI_LAND,   MPI_LOR,
                                MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC};
    for (int i = 0; i <= REDUCE_MIN_LOCATION; i++)
        if (operators[i] == op)
            return i;
    return -1;
}

bool operator_is_predefined(MPI_Op op)
{
    return position_of(op) >= 0;
}

struct family {
    enum reduce_number number;
    unsigned operators;
    const MPI_Datatype *types; /* ends with MPI_PACKED, since an MPI may define a type that it lacks as null */
};

#define TYPES(...) ((const MPI_Datatype[]){__VA_ARGS__, MPI_PACKED})

static bool is_of(const struct family *family, MPI_Datatype type)
{
    for (const MPI_Datatype *member = family->types; *member != MPI_PACKED; member++)
        if (*member == type)
            return true;
    return false;
}

static bool set_widths(MPI_Datatype type, struct reduction *reduction)
{
    int size = 0;
    PMPI_Type_size(type, &size);
    reduction->extra = reduction->number == REDUCE_COMPLEX    ? (uint32_t)size / 2
                       : reduction->op >= REDUCE_MAX_LOCATION ? sizeof(int)
                                                              : 0;
    uint32_t width = reduction->width = (uint32_t)size - reduction->extra;
    return width == 4 || width == 8 || (reduction->number < REDUCE_REAL && (width == 1 || width == 2));
}

/* These go by name, as the MPI that runs may be newer than the one that this engine was built with. */
static bool describe_half(MPI_Datatype type, struct reduction *reduction)
{
    char name[MPI_MAX_OBJECT_NAME] = "";
    int size = 0, length;
    if (!type_is_named(type) || PMPI_Type_size(type, &size) != MPI_SUCCESS || size != 2)
        return false;
    PMPI_Type_get_name(type, name, &length);
    bool half = !strcmp(name, "MPIX_C_FLOAT16") || !strcmp(name, "MPI_SHORT_FLOAT") || !strcmp(name, "MPI_REAL2");
#ifdef MPIX_C_FLOAT16
    half |= type == MPIX_C_FLOAT16; /* MPICH gave it no name before version 5 */
#endif
    reduction->number = half ? REDUCE_HALF : REDUCE_BFLOAT;
    reduction->width = 2;
    return half || !strcmp(name, "MPIX_BFLOAT16") || !strcmp(name, "MPIX_C_BF16");
}

bool operator_describe(MPI_Op op, MPI_Datatype type, struct reduction *reduction)
{
    const struct family families[] = {
        {REDUCE_REAL, ORDERED, TYPES(MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION)},
        {REDUCE_SIGNED, C_INTEGER,
         TYPES(MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT, MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INT16_T, MPI_INT32_T,
               MPI_INT64_T)},
        {REDUCE_UNSIGNED, C_INTEGER,
         TYPES(MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT, MPI_UNSIGNED_CHAR,
               MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T)},
        {REDUCE_SIGNED, ORDERED | BITWISE, TYPES(MPI_INTEGER, MPI_AINT, MPI_OFFSET, MPI_COUNT)},
        {REDUCE_COMPLEX, ARITHMETIC,
         TYPES(MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_COMPLEX,
               MPI_DOUBLE_COMPLEX)},
        {REDUCE_UNSIGNED, LOGICAL, TYPES(MPI_C_BOOL, MPI_CXX_BOOL)},
        {REDUCE_UNSIGNED, BITWISE, TYPES(MPI_BYTE)},
        {REDUCE_REAL, LOCATING, TYPES(MPI_FLOAT_INT, MPI_DOUBLE_INT)},
        {REDUCE_SIGNED, LOCATING, TYPES(MPI_2INT, MPI_LONG_INT, MPI_SHORT_INT)},
#ifdef MPI_REAL8 /* Open MPI has these only if it was built with Fortran */
        {REDUCE_REAL, ORDERED, TYPES(MPI_REAL4, MPI_REAL8)},
        {REDUCE_SIGNED, ORDERED | BITWISE, TYPES(MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8)},
        {REDUCE_COMPLEX, ARITHMETIC, TYPES(MPI_COMPLEX8, MPI_COMPLEX16)},
#endif
    };
    int position = position_of(op);
    if (position < 0 || !type_is_set(type))
        return false;
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        if (is_of(&families[i], type)) {
            *reduction = (struct reduction){(uint32_t)position, families[i].number, 0, 0};
            return (families[i].operators & BIT(position)) && set_widths(type, reduction);
        }
    }
    *reduction = (struct reduction){.op = (uint32_t)position};
    return (ORDERED & BIT(position)) && describe_half(type, reduction);
}
