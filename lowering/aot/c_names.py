"""Names for C functions that clash with nothing in C, in C++ or in the C library.

A function named `tanh` would replace the library's in every program that links its object.
"""

import re

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl complex
    concept const const_cast consteval constexpr constinit continue co_await co_return co_yield
    decltype default delete do double dynamic_cast else enum explicit export extern false float for
    friend goto if imaginary inline int long main mutable namespace new noexcept noreturn not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast std struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
    virtual void volatile while xor xor_eq NULL offsetof linux unix i386
"""
# Each also has forms for float and long double, which end in f and l.
_MATH = """
    c?a?(cos|sin|tan)h? atan2 c?exp exp2 exp10 expm1 c?log log2 log10 log1p i?logb c?pow c?sqrt cbrt
    hypot [fc]abs carg cimag creal conj cproj ceil floor trunc l{0,2}round roundeven l{0,2}rint
    nearbyint fmod modf remainder remquo drem frexp ldexp scalbl?n? copysign nan nextafter
    nexttoward fdim fmax fmin fma erfc? [lt]?gamma [jy][01n] sincos finite significand
"""
_LIBRARY = """
    is(alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit|atty)
    is(finite|inf|nan|normal) to(lower|upper|ascii) signbit fpclassify assert errno environ
    abort exit atexit l{0,2}abs l{0,2}div ato(f|i|l|ll) strto(d|f|u?ll?|ld|k) bsearch qsort s?rand
    s?random (c|m|re|aligned_)alloc alloca free s?brk (get|set|put)env system
    mem(chr|cmp|cpy|move|set) b(cmp|copy|zero) r?index ffs
    str(n?cat|r?chr|n?cmp|coll|n?cpy|c?spn|n?dup|error|ftime|n?len|pbrk|sep|str)
    v?(f|s|sn|d|as)?printf v?[fs]?scanf std(in|out|err) perror remove rename rewind tmpfile
    f(close|eof|error|flush|open|read|reopen|seek|tell|write) f?(get|put)[cs] (get|put)char getline
    ungetc setv?buf time clock [ad]?s?ctime difftime gmtime localtime mktime signal raise
    (set|long)jmp setlocale open close p?read p?write lseek creat access [lf]?stat dup2? pipe fork
    wait kill pause alarm u?sleep nice times sync (un|sym)?link truncate chdir mkdir rmdir getpid
    m(un)?map ioctl fcntl poll select socket bind listen accept connect send recv shutdown
    error err warn crypt encrypt syslog daemon clone mount reboot
    (u?int(_fast|_least)?(8|16|32|64)|u?int(max|ptr)|s?size|ptrdiff|max_align|w?char(8|16|32)?)_t
"""
_TAKEN = re.compile(
    "|".join([*_KEYWORDS.split(), *(f"{name}[fl]?" for name in _MATH.split()), *_LIBRARY.split()])
)


def c_name(text: str) -> str:
    """A C identifier that is like `text`, with `model_` in front if it needs that."""
    name = re.sub(r"\W", "_", text, flags=re.ASCII)
    return name if name[:1].isalpha() and not _TAKEN.fullmatch(name) else f"model_{name}"
