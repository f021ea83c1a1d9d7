# shellcheck shell=bash disable=SC2154
# The toolchain and the libraries that scripts/package builds with. It follows setup.sh. Each folder
# is named after all that it is made from, so checkouts share it and it is never stale.

recipes=$root/packaging/portable
key_of() { cat "$@" | sha256sum | cut -c-16; }
toolchain=$(realpath -m "${venv%/*}/portable/toolchain-$(key_of "$recipes/requirements.txt")")
libraries=$(realpath -m "${venv%/*}/portable/libraries-$(key_of "$root/scripts/portable.sh" "$recipes"/*.{cmake,txt})")

# once FOLDER COMMAND...: runs it in that folder, unless it has succeeded there before.
once() {
  mkdir -p "$1"
  (
    cd "$1" && exec 9<. && flock 9
    [[ ! -f complete ]] || exit 0
    "${@:2}"
    touch complete
  ) </dev/null >&2
}

install_toolchain() {
  say "installing the toolchain into $PWD"
  /usr/bin/python3 -m venv .
  bin/python -m pip install --quiet --requirement "$recipes/requirements.txt"
}

# conda_install SPEC...
conda_install() {
  say "installing $* into $PWD"
  "$toolchain/bin/python" "$recipes/conda_install.py" "$PWD" "$@"
}

# install_python VERSION: with the packages that build a wheel.
install_python() {
  conda_install "python=$1" pip
  bin/python -m pip install --quiet --constraint "$recipes/requirements.txt" nanobind scikit-build-core
}

# With an apt of its own, which checks Debian's signatures and changes nothing on this machine.
download_libraries() {
  say "downloading Debian 13's libraries into $PWD"
  local mirror package apt=(apt-get -qq -o Dir="$PWD/apt" -o Dir::Etc=/etc/apt -o Dir::Etc::SourceParts=-
    -o Dir::Etc::SourceList="$PWD/apt/sources.list" -o Dir::State::status=/dev/null
    -o APT::Sandbox::User=root -o APT::Architectures=amd64)
  rm -rf ./* && mkdir -p apt/var/{lib/apt/lists,cache/apt/archives}/partial sources
  mirror=$(debian_mirror)
  for package in deb deb-src; do
    printf "$package [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s main\n" \
      "$mirror trixie" "$mirror-security trixie-security"
  done >apt/sources.list
  "${apt[@]}" update
  mkdir licences
  for package in $(entries_of "$recipes/debian.txt" source); do
    (cd apt && "${apt[@]}" source --download-only --only-source "$package")
    local plain=() # Debian's patches to libedit would make it need libbsd.
    if [[ $package == libedit ]]; then plain=(--skip-patches); fi
    dpkg-source --no-check -q "${plain[@]}" --extract apt/"$package"_*.dsc "sources/$package" >/dev/null
    cp "sources/$package/debian/copyright" "licences/$(basename apt/"$package"_*.dsc .dsc).txt"
  done
  for package in $(entries_of "$recipes/debian.txt" binary test); do
    (cd apt && "${apt[@]}" download "$package")
    dpkg-deb --extract apt/"$package"_*.deb .
    package=$(basename apt/"$package"_*.deb)
    cp "usr/share/doc/${package%%_*}/copyright" "licences/${package%_*}.txt"
  done
  for package in $(entries_of "$recipes/debian.txt" test); do rm licences/"$package"_*; done
  rm -r apt usr/lib
  autoreconf --install --force sources/libedit sources/libexif 2>/dev/null
}

# In the folder of one target, whose name is its triple.
build_libraries() {
  say "building the libraries in $PWD"
  mkdir -p bin lib
  if [[ $PWD == */x86_64-linux-gnu ]]; then wrap_gcc; else wrap_zig; fi
  cp "$recipes/toolchain.cmake" .
  cmake -S "$recipes" -B build -G Ninja --toolchain "$PWD/toolchain.cmake" --install-prefix "$PWD" \
    -DCMAKE_BUILD_TYPE=MinSizeRel -DSOURCES="$libraries/debian/sources" --log-level WARNING
  cmake --build build --parallel "$(nproc)" --target install
  rm -r build
}

# The kernels are tuned with GCC 12. Its sysroot has glibc 2.28.
wrap_gcc() {
  once "$toolchain/gcc" conda_install gxx_impl_linux-64=12.4.0 sysroot_linux-64=2.28
  sed -i 's/-rpath [^}]*//' "$toolchain"/gcc/lib/gcc/*/*/specs # Or a program would look in conda's folder.
  local tools=$toolchain/gcc/bin/x86_64-conda-linux-gnu
  wrap cc "$tools-gcc" -static-libgcc
  wrap c++ "$tools-g++" -static-libgcc -static-libstdc++
  wrap ar "$tools-ar"
  wrap ranlib "$tools-ranlib"
}

wrap_zig() {
  local tool zig=("$toolchain"/lib/python*/site-packages/ziglang/zig)
  for tool in cc c++; do
    wrap $tool "${zig[0]}" $tool -target "${PWD##*/}" -g0 -fomit-frame-pointer -fno-sanitize=undefined
  done
  for tool in ar ranlib rc; do wrap $tool "${zig[0]}" $tool; done
}

# wrap NAME COMMAND...: writes bin/NAME, since build systems want a compiler to be one word.
wrap() {
  printf '#!/usr/bin/env bash\nexec%s "$@"\n' "$(printf ' %q' "${@:2}")" >"bin/$1"
  chmod +x "bin/$1"
}

# prepare TRIPLE
prepare() {
  install_packages portable python
  once "$toolchain" install_toolchain
  PATH=$toolchain/bin:$PATH
  once "$libraries/debian" download_libraries
  once "$libraries/$1" build_libraries
}
