#include "net/pki/certificates.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "base/error.h"
#include "base/text.h"
#include "net/address.h"
#include "net/pki/digest.h"

namespace covey::net {
namespace {

// A certificate is valid from this long before it is made, for machines whose clocks are behind.
constexpr int64_t kClockSlackSeconds = 24 * 3600;

// Among the names of a certificate that is not to be renewed.
constexpr std::string_view kFinalMark = "covey:final";

// The machine's OpenSSL settings may name modules made for another OpenSSL than the one that is linked in.
[[gnu::constructor]] void ignore_system_settings() {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr);
}

template <class T>
std::unique_ptr<T, void (*)(T*)> owning(T* pointer, void (*release)(T*)) {
  return {pointer, release};
}

auto reading(std::string_view text) {
  return owning(BIO_new_mem_buf(text.empty() ? "" : text.data(), static_cast<int>(text.size())), BIO_vfree);
}

template <class Write>
std::string written_by(Write write) {
  const auto sink = owning(BIO_new(BIO_s_mem()), BIO_vfree);
  require_openssl(write(sink.get()) > 0);
  char* start = nullptr;
  const size_t size = BIO_get_mem_data(sink.get(), &start);
  return {start, size};
}

int no_password(char* /*room*/, int /*size*/, int /*is_writing*/, void* /*context*/) {
  return -1;
}

void add_name(X509_NAME* name, const char* field, const std::string& value) {
  require_openssl(X509_NAME_add_entry_by_txt(name, field, MBSTRING_UTF8,
                                             reinterpret_cast<const unsigned char*>(value.c_str()), -1, -1,
                                             0) == 1);
}

std::string name_part(const X509_NAME* name, int field) {
  const int index = X509_NAME_get_index_by_NID(name, field, -1);
  unsigned char* text = nullptr;
  const int size =
      index < 0 ? -1 : ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(name, index)));
  if (size < 0) return "";
  std::string result(reinterpret_cast<const char*>(text), size);
  OPENSSL_free(text);
  return result;
}

const char* unit_of(Holder holder) {
  return std::array{"authority", "server", "site", "operator"}.at(static_cast<size_t>(holder));
}

int64_t seconds_of(const ASN1_TIME* time) {
  std::tm parts{};
  return ASN1_TIME_to_tm(time, &parts) == 1 ? timegm(&parts) : 0;
}

// Its subject's alternative names, each with its type.
std::vector<std::pair<int, std::string>> other_names(const X509* certificate) {
  const auto names = owning(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)),
      GENERAL_NAMES_free);
  std::vector<std::pair<int, std::string>> found;
  for (int index = 0; index < sk_GENERAL_NAME_num(names.get()); ++index) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(names.get(), index);
    if (name->type != GEN_DNS && name->type != GEN_IPADD && name->type != GEN_URI) continue;
    found.emplace_back(name->type,
                       std::string(reinterpret_cast<const char*>(ASN1_STRING_get0_data(name->d.ia5)),
                                   ASN1_STRING_length(name->d.ia5)));
  }
  return found;
}

void add_extensions(X509* certificate, X509* issuer, const Subject& subject) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  const auto add = [&](int field, const std::string& value) {
    const auto extension =
        owning(X509V3_EXT_conf_nid(nullptr, &context, field, value.c_str()), X509_EXTENSION_free);
    require_openssl(extension && X509_add_ext(certificate, extension.get(), -1) == 1);
  };
  const bool is_authority = subject.holder == Holder::Authority;
  add(NID_basic_constraints, is_authority ? "critical,CA:TRUE,pathlen:0" : "critical,CA:FALSE");
  add(NID_key_usage, is_authority ? "critical,keyCertSign,cRLSign" : "critical,digitalSignature");
  add(NID_subject_key_identifier, "hash");
  if (is_authority) return;
  add(NID_authority_key_identifier, "keyid");
  add(NID_ext_key_usage, "serverAuth,clientAuth");
  // With no such name at all, other TLS clients would take a site's own name for a host's.
  std::string names = fmt::format("URI:covey:{}", unit_of(subject.holder));
  if (subject.is_final) names += fmt::format(",URI:{}", kFinalMark);
  for (const std::string& host : subject.hosts) names += (is_ip_address(host) ? ",IP:" : ",DNS:") + host;
  add(NID_subject_alt_name, names);
}

// OpenSSL would otherwise write them at first use, when threads may share the certificate.
void cache_extensions(X509* certificate) {
  X509_check_purpose(certificate, -1, 0);
}

}  // namespace

int64_t now() {
  return std::time(nullptr);
}

std::string format_time(int64_t time, const char* pattern) {
  std::tm parts{};
  gmtime_r(&time, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), pattern, &parts)};
}

Key::Key(EVP_PKEY* owned) : key_(owned, EVP_PKEY_free) {
  require_openssl(owned != nullptr);
}

Key Key::generate() {
  return Key(EVP_EC_gen("P-256"));
}

std::optional<Key> Key::from_pem(std::string_view pem) {
  EVP_PKEY* key = PEM_read_bio_PrivateKey(reading(pem).get(), nullptr, no_password, nullptr);
  ERR_clear_error();
  return key != nullptr ? std::optional(Key(key)) : std::nullopt;
}

std::string Key::private_pem() const {
  return written_by([&](BIO* sink) {
    return PEM_write_bio_PrivateKey(sink, get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::string Key::public_digest() const {
  return in_hex(sha256(written_by([&](BIO* sink) { return i2d_PUBKEY_bio(sink, get()); })));
}

std::string Key::sign(std::string_view message) const {
  const auto context = owning(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string signature(EVP_PKEY_get_size(get()), '\0');
  size_t size = signature.size();
  require_openssl(context && EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, get()) == 1 &&
                  EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                                 reinterpret_cast<const unsigned char*>(message.data()),
                                 message.size()) == 1);
  signature.resize(size);
  return signature;
}

bool Key::has_signed(std::string_view message, std::string_view signature) const {
  const auto context = owning(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const bool is_sound =
      context && EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, get()) == 1 &&
      EVP_DigestVerify(context.get(), reinterpret_cast<const unsigned char*>(signature.data()),
                       signature.size(), reinterpret_cast<const unsigned char*>(message.data()),
                       message.size()) == 1;
  ERR_clear_error();
  return is_sound;
}

std::string Request::pem() const {
  const auto request = owning(X509_REQ_new(), X509_REQ_free);
  add_name(X509_REQ_get_subject_name(request.get()), "CN", name);
  require_openssl(X509_REQ_set_pubkey(request.get(), key.get()) == 1 &&
                  X509_REQ_sign(request.get(), key.get(), EVP_sha256()) > 0);
  return written_by([&](BIO* sink) { return PEM_write_bio_X509_REQ(sink, request.get()); });
}

std::optional<Request> Request::from_pem(std::string_view pem) {
  const auto request =
      owning(PEM_read_bio_X509_REQ(reading(pem).get(), nullptr, no_password, nullptr), X509_REQ_free);
  EVP_PKEY* key = request ? X509_REQ_get0_pubkey(request.get()) : nullptr;
  const bool is_sound =
      key != nullptr && EVP_PKEY_get_security_bits(key) >= 112 && X509_REQ_verify(request.get(), key) == 1;
  ERR_clear_error();
  if (!is_sound) return std::nullopt;
  return Request{name_part(X509_REQ_get_subject_name(request.get()), NID_commonName),
                 Key(X509_REQ_get_pubkey(request.get()))};
}

Certificate::Certificate(X509* owned) : certificate_(owned, X509_free) {}

Certificate Certificate::issue(const Subject& subject, double seconds, const Certificate* issuer,
                               const Key& issuer_key) {
  Certificate result(X509_new());
  X509* made = result.certificate_.get();
  X509* signer = issuer != nullptr ? issuer->certificate_.get() : made;
  add_name(X509_get_subject_name(made), "OU", unit_of(subject.holder));
  add_name(X509_get_subject_name(made), "CN", subject.name);
  const auto serial = owning(BN_new(), BN_free);
  const int64_t start = now();
  require_openssl(X509_set_version(made, X509_VERSION_3) == 1 &&
                  BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
                  BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made)) != nullptr &&
                  ASN1_TIME_set(X509_getm_notBefore(made), start - kClockSlackSeconds) != nullptr &&
                  ASN1_TIME_set(X509_getm_notAfter(made), start + std::llround(std::ceil(seconds))) !=
                      nullptr &&
                  X509_set_issuer_name(made, X509_get_subject_name(signer)) == 1 &&
                  X509_set_pubkey(made, subject.key.get()) == 1);
  add_extensions(made, signer, subject);
  require_openssl(X509_sign(made, issuer_key.get(), EVP_sha256()) > 0);
  cache_extensions(made);
  return result;
}

std::vector<Certificate> Certificate::all_in(std::string_view pem) {
  const auto source = reading(pem);
  std::vector<Certificate> found;
  while (found.size() < 4) {
    X509* next = PEM_read_bio_X509(source.get(), nullptr, no_password, nullptr);
    if (next == nullptr) break;
    found.push_back(Certificate(next));
    cache_extensions(next);
  }
  ERR_clear_error();
  return found;
}

std::string Certificate::pem() const {
  return written_by([&](BIO* sink) { return PEM_write_bio_X509(sink, certificate_.get()); });
}

std::string Certificate::fingerprint() const {
  return sha256(written_by([&](BIO* sink) { return i2d_X509_bio(sink, certificate_.get()); }));
}

std::string Certificate::name() const {
  return name_part(X509_get_subject_name(certificate_.get()), NID_commonName);
}

bool Certificate::is_of(Holder holder) const {
  X509* own = certificate_.get();
  const std::string unit = name_part(X509_get_subject_name(own), NID_organizationalUnitName);
  for (const Holder named : {Holder::Server, Holder::Site, Holder::Operator}) {
    if (unit == unit_of(named)) return holder == named;
  }
  if (X509_check_ca(own) != 0) return holder == Holder::Authority;
  // An organisation's own certificate has only its stated uses to go by.
  return (holder == Holder::Site && X509_check_purpose(own, X509_PURPOSE_SSL_CLIENT, 0) == 1) ||
         (holder == Holder::Server && X509_check_purpose(own, X509_PURPOSE_SSL_SERVER, 0) == 1);
}

Key Certificate::key() const {
  return Key(X509_get_pubkey(certificate_.get()));
}

int64_t Certificate::issued() const {
  return seconds_of(X509_get0_notBefore(certificate_.get())) + kClockSlackSeconds;
}

int64_t Certificate::expires() const {
  return seconds_of(X509_get0_notAfter(certificate_.get()));
}

bool Certificate::is_final() const {
  return std::ranges::count(other_names(certificate_.get()), std::pair(GEN_URI, std::string(kFinalMark))) > 0;
}

std::vector<std::string> Certificate::hosts() const {
  std::vector<std::string> hosts;
  for (auto [type, host] : other_names(certificate_.get())) {
    if (type == GEN_URI) continue;
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (type == GEN_IPADD && (host.size() == 4 || host.size() == 16)) {
      host = inet_ntop(host.size() == 4 ? AF_INET : AF_INET6, host.data(), text.data(), text.size());
    }
    hosts.push_back(host);
  }
  return hosts;
}

bool Certificate::has_host(const std::string& host) const {
  if (is_ip_address(host)) return X509_check_ip_asc(certificate_.get(), host.c_str(), 0) == 1;
  return X509_check_host(certificate_.get(), host.data(), host.size(), X509_CHECK_FLAG_NEVER_CHECK_SUBJECT,
                         nullptr) == 1;
}

bool Certificate::is_signed_by(const Certificate& authority) const {
  const bool is_signed = X509_verify(certificate_.get(), authority.key().get()) == 1;
  ERR_clear_error();
  return is_signed;
}

std::string Certificate::fault_under(const Certificate& authority) const {
  const auto store = owning(X509_STORE_new(), X509_STORE_free);
  const auto check = owning(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  require_openssl(X509_STORE_add_cert(store.get(), authority.certificate_.get()) == 1 &&
                  X509_STORE_CTX_init(check.get(), store.get(), certificate_.get(), nullptr) == 1);
  // An organisation's issuer is trusted by itself, whoever signed it.
  X509_STORE_CTX_set_flags(check.get(), X509_V_FLAG_PARTIAL_CHAIN);
  const bool is_sound = X509_verify_cert(check.get()) == 1;
  ERR_clear_error();
  if (is_sound) return "";
  const int code = X509_STORE_CTX_get_error(check.get());
  if (code == X509_V_ERR_CERT_HAS_EXPIRED) {
    return "expired at " + format_time(std::min(expires(), authority.expires()));
  }
  if (code == X509_V_ERR_CERT_NOT_YET_VALID) {
    return "is not valid yet, by a clock that reads " + format_time(now());
  }
  return "was not signed by this federation's authority";
}

}  // namespace covey::net
