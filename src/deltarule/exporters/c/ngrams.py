"""The C code for `TextEncoder.parse_column`, with the hashes that `engine.ngrams` defines.

One pass over the text computes every hash, so the stack does not grow with the text's length.
"""

from string import Template

import numpy as np

from deltarule.engine import ngrams
from deltarule.exporters.c import templates
from deltarule.exporters.c.definitions import Definitions
from deltarule.exporters.c.syntax import NOINLINE_SPECIFIERS, TYPE_SIZES
from deltarule.tables.features.encoders import TextEncoder

# Measured for a Cortex-M4 with GCC's -Os.
SHARED_CODE_BYTES, COLUMN_CODE_BYTES, LOCAL_VARIABLE_BYTES = 800, 100, 100

SHARED_FUNCTIONS = Template("""\
/* A text column's model, and the scratch space for one text, which must start as zeros. */
typedef struct {
    int max_length, prefix_length, score_count;
    int alphabet_size, vocabulary_size;
    const uint32_t *code_points, *symbols, *hashes;
    const float *squared_idfs, *weights;
    unsigned char *seen; /* one bit for each hash */
    float *sums;         /* of the weights and the squared idfs: for words, then for characters */
} ${prefix}_scorer;

/* Returns the symbol of the UTF-8 character at *text, and advances past it.
   A byte that starts no valid sequence is a separator. */
static inline uint32_t ${prefix}_read_symbol(const ${prefix}_scorer *scorer, const char **text)
{
    static const uint32_t min_code_points[4] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    const int extra_count = (bytes[0] >= 0xC0) + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    uint32_t code_point = bytes[0] & (0x7Fu >> extra_count);
    if ((bytes[0] & 0xC0) == 0x80) return $separator;
    for (int i = 1; i <= extra_count; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return $separator;
        code_point = code_point << 6 | (bytes[i] & 0x3Fu);
    }
    if (code_point < min_code_points[extra_count]) return $separator;
    *text += extra_count;
    const int index = ${prefix}_find_key(code_point, scorer->code_points, scorer->alphabet_size);
    return index < scorer->alphabet_size ? scorer->symbols[index] : $separator;
}

/* Adds an n-gram to the sums, unless it is unknown or was already added. */
static inline void ${prefix}_add_ngram(const ${prefix}_scorer *scorer, uint64_t hash)
{
    const int count = scorer->score_count;
    const int index = ${prefix}_find_key((uint32_t)hash, scorer->hashes, scorer->vocabulary_size);
    if (index == scorer->vocabulary_size || (scorer->seen[index / 8] >> index % 8 & 1)) return;
    scorer->seen[index / 8] |= (unsigned char)(1 << index % 8);
    float *sums = scorer->sums + (hash >= ${character_offset}u) * (count + 1);
    for (int i = 0; i < count; i++) sums[i] += scorer->weights[index * count + i];
    sums[count] += scorer->squared_idfs[index];
}

/* Writes the scores of UTF-8 text and then its word count to out. An odd symbol is a word, and so
   is a run of even symbols other than the separator $separator. The symbol $ignored is ignored. */
static inline void ${prefix}_score_text(const ${prefix}_scorer *scorer, const char *text,
    double *out)
{
    const int count = scorer->score_count;
    uint64_t word = 0, previous_word = 0, previous_symbol = $ignored;
    uint64_t suffixes[$max_ngram_length + 1] = {1}; /* the hash of the last n symbols, for each n */
    int word_count = 0, word_length = 0, symbol_count = 0;
    for (int index = -1, is_end = 0; !is_end; index++) { /* a separator is added at each end */
        is_end = !text || !*text || index == scorer->max_length;
        uint64_t symbol = $separator;
        if (index >= 0 && !is_end) symbol = ${prefix}_read_symbol(scorer, &text);
        if (symbol == $ignored || (symbol == $separator && previous_symbol == $separator)) continue;
        if (word_length && (symbol == $separator || ((symbol | previous_symbol) & 1))) {
            ${prefix}_add_ngram(scorer, word);
            if (word_count++)
                ${prefix}_add_ngram(scorer, (previous_word * $pair_multiplier + word) % $modulus);
            previous_word = word, word = 0, word_length = 0;
        }
        if (symbol != $separator)
            word = (word + symbol * $multipliers[word_length++ % $multiplier_count]) % $modulus;
        previous_symbol = symbol;
        if (++symbol_count > scorer->prefix_length) continue;
        for (int n = $max_ngram_length; n > 0; n--) {
            suffixes[n] = (suffixes[n - 1] + symbol) * $multiplier % $modulus;
            if (n >= $min_ngram_length && n <= symbol_count)
                ${prefix}_add_ngram(scorer, suffixes[n] + ${character_offset}u);
        }
    }
    for (int i = 0; i < count; i++) {
        float score = 0;
        for (int start = 0; start <= count + 1; start += count + 1) {
            const float *sums = scorer->sums + start;
            if (sums[count] > 0) score += sums[i] / sqrtf(sums[count]);
        }
        out[i] = score;
    }
    out[count] = word_count;
}""")

COLUMN_FUNCTION = Template("""\
$specifiers void $name(const char *text, double out[$width])
{
    unsigned char seen[$seen_bytes] = {0};
    float sums[2 * $width] = {0};
    const ${prefix}_scorer scorer = {
        $fields,
        seen, sums
    };
    ${prefix}_score_text(&scorer, text, out);
}""")


def define_ngram_scores(definitions: Definitions, field_name: str, encoder: TextEncoder) -> str:
    """Define a function (text, out) that writes the scores and the word count. Return its name."""
    _define_shared_functions(definitions)
    arrays = {
        "code_points": encoder.alphabet[:, 0],
        "symbols": encoder.alphabet[:, 1],
        "hashes": encoder.hashes,
        "squared_idfs": encoder.squared_idfs,
        "weights": encoder.weights,
    }
    array_names = [  # C has no empty arrays
        definitions.define_numbers(f"{stem}_of_{field_name}", values) if values.size else "0"
        for stem, values in arrays.items()
    ]
    limits = encoder.max_length, encoder.prefix_length, encoder.score_count
    sizes = ", ".join(map(str, (*limits, len(encoder.alphabet), len(encoder.hashes))))
    name = definitions.generate_name(f"compute_scores_of_{field_name}")
    seen_bytes = len(encoder.hashes) // 8 + 1
    source = COLUMN_FUNCTION.substitute(
        specifiers=NOINLINE_SPECIFIERS,
        prefix=definitions.prefix,
        name=name,
        width=encoder.width,
        seen_bytes=seen_bytes,
        fields=",\n        ".join([sizes, *array_names]),
    )
    stack_bytes = seen_bytes + 2 * encoder.width * TYPE_SIZES["float"] + LOCAL_VARIABLE_BYTES
    definitions.define_helper(source, COLUMN_CODE_BYTES, stack_bytes)
    return name


def _define_shared_functions(definitions: Definitions) -> None:
    definitions.require_helper(templates.FIND_KEY, "uint32_t")
    multipliers = ngrams.POSITION_MULTIPLIERS.astype(np.uint32)
    source = SHARED_FUNCTIONS.substitute(
        prefix=definitions.prefix,
        separator=ngrams.SEPARATOR,
        ignored=ngrams.IGNORED,
        modulus=ngrams.MODULUS,
        multiplier=ngrams.MULTIPLIER,
        pair_multiplier=ngrams.PAIR_MULTIPLIER,
        multipliers=definitions.define_numbers("multipliers", multipliers),
        multiplier_count=len(multipliers),
        min_ngram_length=min(ngrams.CHARACTER_NGRAM_LENGTHS),
        max_ngram_length=max(ngrams.CHARACTER_NGRAM_LENGTHS),
        character_offset=ngrams.CHARACTER_OFFSET,
    )
    definitions.define_helper(source, SHARED_CODE_BYTES)
