/* The arithmetic for which LLVM calls its run-time library, so that a bundle needs none.
   `_Tname` stands in for `__name`: see helpers.py. Nothing here may itself need a helper. */
#include <stddef.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

/* Integers. Dividing by zero gives zero. */

typedef struct {
  uint64_t quotient, remainder;
} Division;

INLINE Division divide(uint64_t dividend, uint64_t divisor) {
  Division result = {0, dividend};
  if (!divisor || divisor > dividend) return result;
  int steps = __builtin_clzll(divisor) - __builtin_clzll(dividend);
  for (divisor <<= steps; steps-- >= 0; divisor >>= 1) {
    int fits = result.remainder >= divisor;
    result.quotient = result.quotient << 1 | fits;
    if (fits) result.remainder -= divisor;
  }
  return result;
}

INLINE uint64_t negated_if(int condition, uint64_t value) { return condition ? -value : value; }

INLINE Division divide_signed(int64_t a, int64_t b) {
  Division plain = divide(negated_if(a < 0, a), negated_if(b < 0, b));
  return (Division){negated_if((a ^ b) < 0, plain.quotient), negated_if(a < 0, plain.remainder)};
}

/* IEEE 754, rounded to the nearest even. */

typedef struct {
  int fraction_bits, exponent_bits;
} Format;

static const Format F16 = {10, 5}, F32 = {23, 8}, F64 = {52, 11};

/* Worth digits * 2^exponent. The lowest digit also stands for any that were lost below it. */
typedef struct {
  int is_negative, exponent;
  uint64_t digits;
} Number;

INLINE int bias_of(Format format) { return (1 << (format.exponent_bits - 1)) - 1; }

/* Unless it is zero, the result has 53 digits. */
INLINE Number unpack(uint64_t bits, Format format) {
  uint64_t one = 1ull << format.fraction_bits, above = bits >> format.fraction_bits;
  int biased = above & ((1 << format.exponent_bits) - 1);
  uint64_t digits = (bits & (one - 1)) | (biased ? one : 0);
  int shift = __builtin_clzll(digits | 1) - 11;
  int exponent = (biased ? biased : 1) - bias_of(format) - format.fraction_bits - shift;
  return (Number){above >> format.exponent_bits, exponent, digits << shift};
}

INLINE uint64_t pack(Number number, Format format) {
  int fraction = format.fraction_bits, bias = bias_of(format);
  uint64_t sign = (uint64_t)number.is_negative << (fraction + format.exponent_bits);
  if (!number.digits) return sign;
  int shift = __builtin_clzll(number.digits), biased = number.exponent + 63 - shift + bias;
  if (biased > 2 * bias) return sign | (2ull * bias + 1) << fraction;
  int dropped = 63 - fraction + (biased < 1 ? 1 - biased : 0);
  if (dropped > 64) return sign;
  uint64_t digits = number.digits << shift, half = 1ull << 63;
  uint64_t kept = digits >> 1 >> (dropped - 1), rest = digits << (64 - dropped);
  kept += rest > half || (rest == half && kept & 1);
  /* The leading digit adds the missing one to the exponent, and a carry adds another. */
  return sign | (((uint64_t)(biased < 1 ? 0 : biased - 1) << fraction) + kept);
}

#define AS(To, From, value) ((union { From from; To to; }){value}).to
#define FROM_FLOAT(value) unpack(AS(uint32_t, float, value), F32)
#define FROM_DOUBLE(value) unpack(AS(uint64_t, double, value), F64)
#define TO_FLOAT(number) AS(float, uint32_t, pack(number, F32))
#define TO_DOUBLE(number) AS(double, uint64_t, pack(number, F64))

INLINE uint16_t half_of(double value) {
  return __builtin_isnan(value) ? 0x7e00 : pack(FROM_DOUBLE(value), F16);
}

#define DIVISIONS(start, size, Signed, Unsigned)                                        \
  Signed start##div##size(Signed a, Signed b) { return divide_signed(a, b).quotient; }  \
  Signed start##mod##size(Signed a, Signed b) { return divide_signed(a, b).remainder; } \
  Unsigned start##udiv##size(Unsigned a, Unsigned b) { return divide(a, b).quotient; }  \
  Unsigned start##umod##size(Unsigned a, Unsigned b) { return divide(a, b).remainder; }

#if defined(__x86_64__)
_Float16 _Ttruncdfhf2(double value) { return AS(_Float16, uint16_t, half_of(value)); }

#elif defined(__hexagon__)
DIVISIONS(_Thexagon_, si3, int32_t, uint32_t)
DIVISIONS(_Thexagon_, di3, int64_t, uint64_t)

uint16_t _Ttruncdfhf2(double value) { return half_of(value); }

void *memcpy(void *, const void *, size_t);

void *_Thexagon_memcpy_likely_aligned_min32bytes_mult8bytes(void *to, const void *from, size_t n) {
  /* A C library's memcpy may move a byte at a time, which made a call a fifth longer. */
  typedef uint64_t __attribute__((may_alias)) Word;
  if (((uintptr_t)to | (uintptr_t)from) % sizeof(Word)) return memcpy(to, from, n);
  Word *restrict target = to;
  const Word *restrict source = from;
  for (size_t word = 0; word < n / sizeof(Word); word++) target[word] = source[word];
  return to;
}

float _Thexagon_sqrtf(float value) {
  if (value < 0) return __builtin_nanf("");
  if (value == 0 || !__builtin_isfinite(value)) return value;
  Number square = FROM_FLOAT(value);
  int is_odd = square.exponent & 1;
  uint64_t rest = square.digits << is_odd, root = 0;
  for (uint64_t bit = 1ull << 52; bit; bit >>= 2) {
    int fits = rest >= root + bit;
    if (fits) rest -= root + bit;
    root = (root >> 1) + (fits ? bit : 0);
  }
  return TO_FLOAT(((Number){0, (square.exponent - is_odd) / 2, root | !!rest}));
}

INLINE int is_ordinary(double value) { return value != 0 && __builtin_isfinite(value); }

/* Beside zero, infinity or NaN only a number's sign matters, so floats give the same answer. */
INLINE float stand_in(double value) { return !is_ordinary(value) ? value : value < 0 ? -1 : 1; }

double _Thexagon_divdf3(double left, double right) {
  if (!is_ordinary(left) || !is_ordinary(right)) return stand_in(left) / stand_in(right);
  Number a = FROM_DOUBLE(left), b = FROM_DOUBLE(right);
  Number quotient = {a.is_negative ^ b.is_negative, a.exponent - b.exponent - 56, 0};
  for (int step = 0; step <= 56; step++, a.digits <<= 1) {
    int fits = a.digits >= b.digits;
    quotient.digits = quotient.digits << 1 | fits;
    if (fits) a.digits -= b.digits;
  }
  quotient.digits |= !!a.digits;
  return TO_DOUBLE(quotient);
}

double _Thexagon_muldf3(double left, double right) {
  if (!is_ordinary(left) || !is_ordinary(right)) return stand_in(left) * stand_in(right);
  Number a = FROM_DOUBLE(left), b = FROM_DOUBLE(right);
  uint64_t a_high = a.digits >> 32, a_low = (uint32_t)a.digits;
  uint64_t b_high = b.digits >> 32, b_low = (uint32_t)b.digits;
  uint64_t low = a_low * b_low, middle = a_high * b_low + a_low * b_high + (low >> 32);
  uint64_t digits = (a_high * b_high << 16) + (middle >> 16);
  digits |= (uint16_t)middle || (uint32_t)low;
  return TO_DOUBLE(((Number){a.is_negative ^ b.is_negative, a.exponent + b.exponent + 48, digits}));
}

#elif defined(__arm__)
/* LLVM takes GCC's names or those of ARM's ABI, depending on how the triple is spelled. The latter
   pass floats in integer registers, and return a quotient and its remainder together. */
#define EABI __attribute__((pcs("aapcs")))
typedef uint64_t Pair __attribute__((vector_size(16)));

DIVISIONS(_T, si3, int32_t, uint32_t)
DIVISIONS(_T, di3, int64_t, uint64_t)

INLINE uint64_t narrow(Division both) { return both.remainder << 32 | (uint32_t)both.quotient; }

EABI int32_t _Taeabi_idiv(int32_t a, int32_t b) { return _Tdivsi3(a, b); }
EABI uint32_t _Taeabi_uidiv(uint32_t a, uint32_t b) { return _Tudivsi3(a, b); }
EABI uint64_t _Taeabi_idivmod(int32_t a, int32_t b) { return narrow(divide_signed(a, b)); }
EABI uint64_t _Taeabi_uidivmod(uint32_t a, uint32_t b) { return narrow(divide(a, b)); }
EABI Pair _Taeabi_ldivmod(int64_t a, int64_t b) { return AS(Pair, Division, divide_signed(a, b)); }
EABI Pair _Taeabi_uldivmod(uint64_t a, uint64_t b) { return AS(Pair, Division, divide(a, b)); }
EABI uint16_t _Taeabi_d2h(double value) { return half_of(value); }
EABI uint16_t _Ttruncdfhf2(double value) { return half_of(value); } /* Even by this name. */

/* The unwinding tables name this for a function that calls a launch hook. Nothing calls it. */
void _Taeabi_unwind_cpp_pr0(void) {}

INLINE uint64_t whole_part(Number number) {
  if (number.exponent < -52 || number.exponent > 11) return 0;
  int up = number.exponent;
  return negated_if(number.is_negative, up < 0 ? number.digits >> -up : number.digits << up);
}

#define SIGNED(value) ((Number){value < 0, 0, negated_if(value < 0, value)})
#define UNSIGNED(value) ((Number){0, 0, value})
#define CONVERSION(name, eabi_name, From, To, result) \
  To _T##name(From value) { return result; }          \
  EABI To _Taeabi_##eabi_name(From value) { return _T##name(value); }

CONVERSION(fixsfdi, f2lz, float, int64_t, whole_part(FROM_FLOAT(value)))
CONVERSION(fixdfdi, d2lz, double, int64_t, whole_part(FROM_DOUBLE(value)))
CONVERSION(fixunssfdi, f2ulz, float, uint64_t, _Tfixsfdi(value))
CONVERSION(fixunsdfdi, d2ulz, double, uint64_t, _Tfixdfdi(value))
CONVERSION(floatdisf, l2f, int64_t, float, TO_FLOAT(SIGNED(value)))
CONVERSION(floatdidf, l2d, int64_t, double, TO_DOUBLE(SIGNED(value)))
CONVERSION(floatundisf, ul2f, uint64_t, float, TO_FLOAT(UNSIGNED(value)))
CONVERSION(floatundidf, ul2d, uint64_t, double, TO_DOUBLE(UNSIGNED(value)))
#endif
