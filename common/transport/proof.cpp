#include "common/transport/proof.h"

#include <sodium.h>

#include <array>

#include "common/base/error.h"

namespace lockstep {
namespace {

using Digest = std::array<unsigned char, crypto_auth_hmacsha256_BYTES>;
static_assert(2 * sizeof(Digest) == kProofLength);

void start_sodium() {
  static const int status = sodium_init();
  if (status < 0) throw RunError("cannot start libsodium");
}

std::string in_hexadecimal(const Digest& digest) {
  std::array<char, kProofLength + 1> text{};
  return sodium_bin2hex(text.data(), text.size(), digest.data(), digest.size());
}

const unsigned char* octets(const std::string& text) { return reinterpret_cast<const unsigned char*>(text.data()); }

}  // namespace

std::string fresh_challenge() {
  start_sodium();
  Digest bits{};
  randombytes_buf(bits.data(), bits.size());
  return in_hexadecimal(bits);
}

std::string proof_of(const std::string& token, std::initializer_list<std::string_view> statement) {
  start_sodium();
  std::string text;  // with the lengths, so that no two statements read alike
  for (const std::string_view part : statement) text.append(std::to_string(part.size())).append(":").append(part);
  crypto_auth_hmacsha256_state state;
  Digest digest{};
  crypto_auth_hmacsha256_init(&state, octets(token), token.size());
  crypto_auth_hmacsha256_update(&state, octets(text), text.size());
  crypto_auth_hmacsha256_final(&state, digest.data());
  return in_hexadecimal(digest);
}

}  // namespace lockstep
