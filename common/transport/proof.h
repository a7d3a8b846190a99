#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

/// Showing that one has the job's token, without sending it.
namespace lockstep {

/// Of a challenge and of a proof. Both are hexadecimal text.
inline constexpr std::size_t kProofLength = 64;

/// Random, so that no earlier proof answers it.
std::string fresh_challenge();

/// HMAC-SHA-256 of the statement's parts. Compare two with same_token().
std::string proof_of(const std::string& token, std::initializer_list<std::string_view> statement);

}  // namespace lockstep
