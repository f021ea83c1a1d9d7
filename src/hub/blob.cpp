#include "hub/blob.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/error.h"
#include "base/hex.h"
#include "hub/cache.h"
#include "os/file.h"

namespace weir::hub {

namespace fs = std::filesystem;

/// The hash that names a blob: SHA-256 of a large file, or git's SHA-1 of a small one.
class Digest {
 public:
  explicit Digest(const FileInfo& info) {
    const bool is_git = info.sha256.empty();
    if (!context_ || !EVP_DigestInit(context_.get(), is_git ? EVP_sha1() : EVP_sha256())) {
      fail(ErrorKind::resources, "OpenSSL cannot compute a hash; check its configuration");
    }
    if (is_git) add(concat("blob ", info.size, '\0'));
  }

  void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  void add(const File& file, const Progress& progress) {
    constexpr std::uint64_t block = 1 << 20;
    for (std::uint64_t done = 0; done < file.size();) {
      const std::string bytes = file.read(done, std::min(block, file.size() - done));
      add(bytes);
      progress(done += bytes.size());
    }
  }

  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
    unsigned size = 0;
    EVP_DigestFinal_ex(context_.get(), hash.data(), &size);
    std::string hex;
    for (unsigned i = 0; i < size; ++i) hex += to_hex(hash[i], 2);
    return hex;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free};
};

Progress progress_of(const Observer& observer, std::string task, const FileInfo& info) {
  return [&observer, task = std::move(task), total = info.size](std::uint64_t done) {
    if (observer.progress) observer.progress(task, done, total);
  };
}

bool has_content(const File& file, const FileInfo& info, const Progress& progress) {
  if (file.size() != info.size) return false;
  Digest digest(info);
  digest.add(file, progress);
  return digest.finish() == info.blob();
}

static fs::path partial_path(const fs::path& target) { return target.string() + ".incomplete"; }

std::uint64_t PartialBlob::bytes_kept(const fs::path& target, const FileInfo& info) {
  std::error_code missing;
  const std::uint64_t size = fs::file_size(partial_path(target), missing);
  return missing || size > info.size ? 0 : size;
}

PartialBlob::PartialBlob(const fs::path& target, FileInfo info, Progress progress)
    : target_(target),
      path_(partial_path(target)),
      info_(std::move(info)),
      progress_(std::move(progress)),
      digest_(std::make_unique<Digest>(info_)) {
  fs::create_directories(path_.parent_path());
  if (bytes_kept(target_, info_) > 0) {
    const File earlier(path_);
    digest_->add(earlier, progress_);
    size_ = earlier.size();
  }
  file_ = Descriptor(path_, opening::write | opening::create | opening::no_link);
  if (!file_ || !resize(file_, size_)) throw_errno(path_);
}

PartialBlob::~PartialBlob() {
  if (size_ == 0 && info_.size > 0) remove_file(path_);
}

void PartialBlob::append(std::string_view bytes) {
  if (bytes.size() > info_.size - size_) {
    clear();
    fail(ErrorKind::network, "the hub sent more than the ", info_.size,
         " bytes that it listed for a file; check HF_ENDPOINT and the proxy");
  }
  // At an offset, so that where locks do nothing, two processes still write the same file.
  if (!write_all(file_.get(), bytes, size_)) throw_errno(path_);
  digest_->add(bytes);
  size_ += bytes.size();
  progress_(size_);
}

void PartialBlob::clear() {
  if (!resize(file_, 0)) throw_errno(path_);
  digest_ = std::make_unique<Digest>(info_);
  size_ = 0;
  end_ = info_.size;
}

bool PartialBlob::commit() {
  if (digest_->finish() != info_.blob()) {
    clear();
    return false;
  }
  if (!sync(file_) || !rename_file(path_, target_)) throw_errno(path_);
  return true;
}

}  // namespace weir::hub
