#include "spray/session/ciphers.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/modes.h>

#include <cstring>

#include "base/bytes.h"
#include "base/error.h"

namespace weft::spray {
namespace {

constexpr std::size_t kMostContexts = 1024;

void must_succeed(bool succeeded) { require(succeeded, ENOMEM, "OpenSSL could not run AES-GCM"); }

// A datagram as AES-GCM sees it.
struct Layout {
  Layout(std::uint64_t number, Protection protection, std::span<std::byte> datagram)
      : start(reinterpret_cast<unsigned char*>(datagram.data())),
        tag(start + datagram.size() - kTagBytes),
        hidden(protection == Protection::kEncrypted ? start + sizeof(PacketHeader) : tag) {
    std::memcpy(nonce.data(), &number, sizeof(number));
  }

  [[nodiscard]] int clear_bytes() const { return static_cast<int>(hidden - start); }
  [[nodiscard]] int hidden_bytes() const { return static_cast<int>(tag - hidden); }

  unsigned char* start;
  unsigned char* tag;
  unsigned char* hidden;
  std::array<unsigned char, 12> nonce{};
};

}  // namespace

// One key, for two of OpenSSL's ways to the same result. EVP's AES-GCM is the faster for each byte that it
// encrypts, but takes 150 ns longer for each packet than the library's GCM over single blocks.
class Ciphers::Context {
 public:
  Context(const EVP_CIPHER* whole_cipher, const EVP_CIPHER* block_cipher, const auth::Tag& key) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(key.data());
    must_succeed(whole_ && block_ &&
                 EVP_EncryptInit_ex2(whole_.get(), whole_cipher, bytes, nullptr, nullptr) == 1 &&
                 EVP_EncryptInit_ex2(block_.get(), block_cipher, bytes, nullptr, nullptr) == 1);
    by_blocks_.reset(CRYPTO_gcm128_new(this, encrypt_block));
    must_succeed(by_blocks_ && !failed_);
  }

  void seal(const Layout& packet) {
    if (packet.hidden_bytes() <= kMostHiddenByBlocks) {
      must_succeed(run_by_blocks(packet, CRYPTO_gcm128_encrypt));
      return CRYPTO_gcm128_tag(by_blocks_.get(), packet.tag, kTagBytes);
    }
    must_succeed(run_whole(packet, 1) && finish_whole(packet) &&
                 EVP_CIPHER_CTX_get_params(whole_.get(), tag_parameter(packet).data()) == 1);
  }

  bool open(const Layout& packet) {
    if (packet.hidden_bytes() <= kMostHiddenByBlocks) {
      must_succeed(run_by_blocks(packet, CRYPTO_gcm128_decrypt));
      return CRYPTO_gcm128_finish(by_blocks_.get(), packet.tag, kTagBytes) == 0;
    }
    must_succeed(run_whole(packet, 0) &&
                 EVP_CIPHER_CTX_set_params(whole_.get(), tag_parameter(packet).data()) == 1);
    return finish_whole(packet);
  }

 private:
  static constexpr int kMostHiddenByBlocks = 128;

  using Evp = std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)>;

  static void encrypt_block(const unsigned char* from, unsigned char* to, const void* self) {
    const auto* context = static_cast<const Context*>(self);
    if (EVP_Cipher(context->block_.get(), to, from, 16) <= 0) context->failed_ = true;
  }
  static std::array<OSSL_PARAM, 2> tag_parameter(const Layout& packet) {
    return {{OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, packet.tag, kTagBytes), OSSL_PARAM_END}};
  }

  bool run_by_blocks(const Layout& packet, decltype(CRYPTO_gcm128_encrypt) convert) {
    CRYPTO_gcm128_setiv(by_blocks_.get(), packet.nonce.data(), packet.nonce.size());
    return CRYPTO_gcm128_aad(by_blocks_.get(), packet.start, packet.clear_bytes()) == 0 &&
           (packet.hidden_bytes() == 0 ||
            convert(by_blocks_.get(), packet.hidden, packet.hidden, packet.hidden_bytes()) == 0) &&
           !failed_;
  }
  bool run_whole(const Layout& packet, int encrypting) {
    int written = 0;
    return EVP_CipherInit_ex2(whole_.get(), nullptr, nullptr, packet.nonce.data(), encrypting, nullptr) ==
               1 &&
           EVP_CipherUpdate(whole_.get(), nullptr, &written, packet.start, packet.clear_bytes()) == 1 &&
           EVP_CipherUpdate(whole_.get(), packet.hidden, &written, packet.hidden, packet.hidden_bytes()) == 1;
  }
  bool finish_whole(const Layout& packet) {
    int written = 0;
    return EVP_CipherFinal_ex(whole_.get(), packet.tag, &written) == 1;
  }

  Evp whole_{EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free};
  Evp block_{EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free};
  std::unique_ptr<GCM128_CONTEXT, decltype(&CRYPTO_gcm128_release)> by_blocks_{nullptr,
                                                                               CRYPTO_gcm128_release};
  mutable bool failed_ = false;  // The library's callback cannot return an error.
};

void Ciphers::Free::operator()(EVP_CIPHER* cipher) const { EVP_CIPHER_free(cipher); }

Ciphers::Ciphers(const auth::Key& key, unsigned key_life_bits)
    : signer_(key),
      key_life_bits_(key_life_bits),
      whole_cipher_(EVP_CIPHER_fetch(auth::crypto_context(), "AES-128-GCM", nullptr)),
      block_cipher_(EVP_CIPHER_fetch(auth::crypto_context(), "AES-128-ECB", nullptr)) {
  must_succeed(whole_cipher_ && block_cipher_);
}

Ciphers::Ciphers(Ciphers&& other) noexcept = default;
Ciphers::~Ciphers() = default;

void Ciphers::replace_key(const auth::Key& key) {
  signer_ = auth::Signer(key);
  contexts_.clear();
}

void Ciphers::forget(const Direction& direction) {
  contexts_.erase(contexts_.lower_bound({direction, 0}), contexts_.upper_bound({direction, UINT64_MAX}));
}

Ciphers::Context& Ciphers::context_for(const Direction& direction, std::uint64_t number) {
  const KeyName name{direction, number >> key_life_bits_};
  if (const auto found = contexts_.find(name); found != contexts_.end()) [[likely]]
    return *found->second;
  contexts_.erase({direction, name.generation - 2});  // The one in between may still have stragglers.
  if (contexts_.size() == kMostContexts) contexts_.erase(contexts_.begin());
  const auth::Tag key = signer_.sign("spray packet key", bytes_of(name));
  auto made = std::make_unique<Context>(whole_cipher_.get(), block_cipher_.get(), key);
  return *contexts_.emplace(name, std::move(made)).first->second;
}

void Ciphers::seal(const Direction& direction, std::uint64_t number, Protection protection,
                   std::span<std::byte> datagram) {
  context_for(direction, number).seal({number, protection, datagram});
}

bool Ciphers::open(const Direction& direction, std::uint64_t number, Protection protection,
                   std::span<std::byte> datagram) {
  return context_for(direction, number).open({number, protection, datagram});
}

}  // namespace weft::spray
