"""Templates of the types and helper functions that a header includes on demand.

`$prefix` starts each name, `$type` is float or double, and `$suffix` is libm's suffix for `$type`.
"""

from string import Template

MAXIMUM = Template("""\
static inline $type ${prefix}_at_least$suffix($type x, $type low) { return x < low ? low : x; }""")

MINIMUM = Template("""\
static inline $type ${prefix}_at_most$suffix($type x, $type high) { return x > high ? high : x; }\
""")

SORT = Template("""\
static inline void ${prefix}_sort$suffix($type *values, int count)
{
    for (int i = 1; i < count; i++)
        for (int j = i; j > 0 && values[j] < values[j - 1]; j--) {
            const $type larger = values[j - 1];
            values[j - 1] = values[j];
            values[j] = larger;
        }
}""")

DENSE = Template("""\
/* out = in @ weights + biases. Four units are summed at a time to hide the latency of additions. */
static inline void ${prefix}_dense(const $type *in, int input_count, const $type *weights,
    const $type *biases, $type *out, int output_count)
{
    const int unrolled_count = output_count - output_count % 4;
    for (int j = 0; j < unrolled_count; j += 4) {
        $type a = biases[j], b = biases[j + 1], c = biases[j + 2], d = biases[j + 3];
        for (int i = 0; i < input_count; i++) {
            const $type *w = weights + i * output_count + j;
            a += in[i] * w[0], b += in[i] * w[1], c += in[i] * w[2], d += in[i] * w[3];
        }
        out[j] = a, out[j + 1] = b, out[j + 2] = c, out[j + 3] = d;
    }
    for (int j = unrolled_count; j < output_count; j++) {
        $type sum = biases[j];
        for (int i = 0; i < input_count; i++) sum += in[i] * weights[i * output_count + j];
        out[j] = sum;
    }
}""")

EXACT_DENSE = Template("""\
/* out = in @ weights + biases, by fused multiply-adds in deltarule's order, so that ties match. */
static inline void ${prefix}_dense(const $type *in, int input_count, const $type *weights,
    const $type *biases, $type *out, int output_count)
{
    for (int j = 0; j < output_count; j++) {
        $type sum = biases[j];
        for (int i = 0; i < input_count; i++) sum = fma(in[i], weights[i * output_count + j], sum);
        out[j] = sum;
    }
}""")

FIND_KEY = Template("""\
#if INT_MAX < 2147483647
#error "This header needs an int of at least 32 bits."
#endif

/* Returns the index of key in the ascending keys, or count if it is absent. */
static inline int ${prefix}_find_key(uint32_t key, const uint32_t *keys, int count)
{
    int low = 0;
    for (int size = count; size > 1; size -= size / 2)
        low += keys[low + size / 2] <= key ? size / 2 : 0;
    return count && keys[low] == key ? low : count;
}""")

LOOKUP_TYPES = Template("""\
typedef struct { const char *key; int index; } ${prefix}_level;
typedef struct { const char *folded, *variants; } ${prefix}_spelling;""")

LOOKUP_FUNCTIONS = Template(r"""/* Compares up to n bytes, like strncmp. */
static inline int ${prefix}_compare(const char *a, const char *b, int n)
{
    while (--n > 0 && *a && *a == *b) a++, b++;
    return (unsigned char)*a - (unsigned char)*b;
}

/* Returns the lowercase NFKD form of a multibyte UTF-8 character, or null if it is unchanged. */
static inline const char *${prefix}_plain(const char *character, int byte_count)
{
    for (int i = 0; byte_count > 1 && i < $variant_count; i++)
        for (const char *variant = ${prefix}_spellings[i].variants; *variant; variant++)
            if (${prefix}_compare(variant, character, byte_count) == 0)
                return ${prefix}_spellings[i].folded;
    return 0;
}

/* Strips the zero padding of a number in place (07.50 becomes 7.5), and returns its new start.
   Other text is unchanged. */
static inline char *${prefix}_unpad(char *key)
{
    char *first = key + (*key == '-'), *point = first, *end;
    while (*point >= '0' && *point <= '9') point++;
    for (end = point + (*point == '.'); *end >= '0' && *end <= '9';) end++;
    if (point == first || *end) return key;
    while (end > point && (end[-1] == '0' || end[-1] == '.')) *--end = 0;
    while (*first == '0' && first + 1 < point) first++;
    if (*key == '-') *--first = '-';
    return first;
}

/* Returns the index of the level whose key equals the text, or -1. The levels are sorted by key. */
static inline int ${prefix}_search(const char *text, const ${prefix}_level *levels, int level_count)
{
    for (int low = 0, high = level_count; low < high;) {
        const int middle = low + (high - low) / 2;
        const int order = ${prefix}_compare(text ? text : "", levels[middle].key, $buffer_size);
        if (order == 0) return levels[middle].index;
        if (order < 0) high = middle;
        else low = middle + 1;
    }
    return -1;
}

/* Returns the category index of UTF-8 text, or -1 if it is unknown.
   As in training, the comparison ignores case and extra whitespace. */
static inline int ${prefix}_find(const char *text, const ${prefix}_level *levels, int level_count)
{
    char buffer[$buffer_size];
    int length = 0;
    for (int byte_count; text && *text; text += byte_count) {
        for (byte_count = 1; (text[byte_count] & 0xC0) == 0x80;) byte_count++;
        const char *folded = ${prefix}_plain(text, byte_count);
        for (int i = 0; folded ? folded[i] != 0 : i < byte_count; i++) {
            char c = folded ? folded[i] : text[i];
            if (c >= 'A' && c <= 'Z') c = (char)(c - 'A' + 'a');
            if ((c >= '\t' && c <= '\r') || (c >= 28 && c <= 31)) c = ' ';
            if (c == ' ' && (length == 0 || buffer[length - 1] == ' ')) continue;
            if (length == $buffer_size - 1) return -1;
            buffer[length++] = c;
        }
    }
    buffer[length - (length > 0 && buffer[length - 1] == ' ')] = 0;
    return ${prefix}_search(${prefix}_unpad(buffer), levels, level_count);
}""")
