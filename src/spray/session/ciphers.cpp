#include "spray/session/ciphers.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include <cstring>

#include "base/bytes.h"
#include "base/error.h"

namespace weft::spray {
namespace {

constexpr std::size_t kMostContexts = 1024;

const unsigned char* as_input(const std::byte* bytes) {
  return reinterpret_cast<const unsigned char*>(bytes);
}
unsigned char* as_output(std::byte* bytes) { return reinterpret_cast<unsigned char*>(bytes); }

void must_succeed(int result) { require(result == 1, ENOMEM, "OpenSSL could not run AES-GCM"); }

// With no output the bytes are only authenticated.
void feed(EVP_CIPHER_CTX* context, Bytes bytes, std::byte* out) {
  int written = 0;
  if (bytes.empty()) return;
  must_succeed(EVP_CipherUpdate(context, as_output(out), &written, as_input(bytes.data()),
                                static_cast<int>(bytes.size())));
}

std::array<OSSL_PARAM, 2> tag_parameter(std::byte* tag) {
  return {{OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, kTagBytes), OSSL_PARAM_END}};
}

// Returns the place of the tag.
std::byte* feed_datagram(EVP_CIPHER_CTX* context, Protection protection, std::span<std::byte> datagram) {
  const std::span<std::byte> covered = datagram.first(datagram.size() - kTagBytes);
  const std::size_t clear = protection == Protection::kEncrypted ? sizeof(PacketHeader) : covered.size();
  feed(context, covered.first(clear), nullptr);
  feed(context, covered.subspan(clear), covered.data() + clear);
  return covered.data() + covered.size();
}

}  // namespace

void Ciphers::Free::operator()(EVP_CIPHER* cipher) const { EVP_CIPHER_free(cipher); }
void Ciphers::Free::operator()(EVP_CIPHER_CTX* context) const { EVP_CIPHER_CTX_free(context); }

Ciphers::Ciphers(const auth::Key& key, unsigned key_life_bits)
    : signer_(key),
      key_life_bits_(key_life_bits),
      cipher_(EVP_CIPHER_fetch(auth::crypto_context(), "AES-128-GCM", nullptr)) {
  require(cipher_ != nullptr, ENOMEM, "OpenSSL has no AES-GCM");
}

void Ciphers::replace_key(const auth::Key& key) {
  signer_ = auth::Signer(key);
  contexts_.clear();
}

void Ciphers::forget(const Direction& direction) {
  contexts_.erase(contexts_.lower_bound({direction, 0}), contexts_.upper_bound({direction, UINT64_MAX}));
}

EVP_CIPHER_CTX* Ciphers::begin(const Direction& direction, std::uint64_t number, bool sending) {
  const KeyName name{direction, number >> key_life_bits_};
  auto found = contexts_.find(name);
  if (found == contexts_.end()) [[unlikely]] {
    contexts_.erase({direction, name.generation - 2});  // The one in between may still have stragglers.
    if (contexts_.size() == kMostContexts) contexts_.erase(contexts_.begin());
    std::unique_ptr<EVP_CIPHER_CTX, Free> context(EVP_CIPHER_CTX_new());
    require(context != nullptr, ENOMEM, "OpenSSL could not run AES-GCM");
    const auth::Tag key = signer_.sign("spray packet key", bytes_of(name));
    must_succeed(EVP_CipherInit_ex2(context.get(), cipher_.get(), as_input(key.data()), nullptr, 1, nullptr));
    found = contexts_.emplace(name, std::move(context)).first;
  }
  std::array<std::byte, 12> nonce{};
  std::memcpy(nonce.data(), &number, sizeof(number));
  EVP_CIPHER_CTX* context = found->second.get();
  must_succeed(
      EVP_CipherInit_ex2(context, nullptr, nullptr, as_input(nonce.data()), sending ? 1 : 0, nullptr));
  return context;
}

void Ciphers::seal(const Direction& direction, std::uint64_t number, Protection protection,
                   std::span<std::byte> datagram) {
  EVP_CIPHER_CTX* context = begin(direction, number, true);
  std::byte* tag = feed_datagram(context, protection, datagram);
  int written = 0;
  must_succeed(EVP_CipherFinal_ex(context, as_output(tag), &written));
  must_succeed(EVP_CIPHER_CTX_get_params(context, tag_parameter(tag).data()));
}

bool Ciphers::open(const Direction& direction, std::uint64_t number, Protection protection,
                   std::span<std::byte> datagram) {
  EVP_CIPHER_CTX* context = begin(direction, number, false);
  std::byte* tag = feed_datagram(context, protection, datagram);
  must_succeed(EVP_CIPHER_CTX_set_params(context, tag_parameter(tag).data()));
  int written = 0;
  return EVP_CipherFinal_ex(context, as_output(tag), &written) == 1;
}

}  // namespace weft::spray
