// The codebooks of the lattice types: constants of the GGUF format, which ggml's authors chose.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace weir::checkpoint::gguf {

/// A point is `width` digits in base `base`, the first the lowest, and a codebook lists its points
/// in rising order. `gaps` spells the step to each from the last, starting at -1: the letters are
/// 1 to 26, and a '~' adds 26 to the step that follows.
template <int count, int width, int base>
constexpr auto points(std::string_view gaps) {
  std::array<std::array<std::uint8_t, width>, count> book{};
  int number = -1;
  int index = 0;
  for (const char gap : gaps) {
    number += gap == '~' ? 26 : gap - 'a' + 1;
    if (gap == '~') continue;
    for (int i = 0, rest = number; i < width; ++i, rest /= base) book[index][i] = rest % base;
    ++index;
  }
  return book;
}

inline constexpr auto iq1_points = points<2048, 8, 3>(
    "abbbbbcebdbefbbhebdbeebdbdafbbbaefdbdbdbbbagfbbhebdbeebdbeffedbbdbbccbbdbkbbhfffddaofffbaahb"
    "bhbddaabaabbbbbbbicbbbbaabndlbfbbbcadbffbdkbdbeebdbefdhebdbeebdbefbdeafhacfbdlbbbfebdbeebdbe"
    "ffccebbbbeebdbjabdeafbfdbdbaclbbecfbbbbbbbdbdfdaaaaaabbdhhbfbpbbheebdbbbdbhfbbhfdbeabacdecaa"
    "bbbaabdbbfdbcabaabbacdbdbbaabbbbbbbbaaeaaaababbaabbbaabbaabaabaabbfbaahaabbddbaabbbcaaacbaba"
    "afccbhdldhfbbbbdbbaabbbffbjnbbdbcgaabdbaabaaddhcabbddbiggbgbbbbbbddbffdcjbdbeebbbbeffccebdbe"
    "ebbbbefbdfgadfbbbbaaheebffebbcebdbefdbffebbcebdbehbbfhaabdbbbfhfbdcclfffbdbdbacdbbjbcabbbbbb"
    "febeffffeafebdhjbdbeebdbefbjebdbjbdbhcbdfjbdbfbbbfeebeaebdbjbdbefdbfebdbeebdbefdhldbbbbbbpdc"
    "ddabbbdbaabbdbfbbbbaabaebbbbbdbbeaakfbbhfjbdddiejflcifbbbbaaeabbbbdbbbbeafcabdbbaabbddbbaabb"
    "abaaaacbaabdaabdbaabaebbbcceabbbbdbbbbcaababdbbdcddafbbhfcdegebdbdbbbffbbbffcacacabdbbdddbaa"
    "aabbbbacfbdbaadbbbppbbfbbddnjfbaabdbdbbdbdbdbaabfbhbfbcadbfbaabbaaaabdaabbbaabbaaaaaaaabbaab"
    "dbfbaabbddbdfbdbbhbdbbaabdbiebbcadiafbaaaaccbbbbaabaaabaaaaabaaaabbfbbbaabcbadbaaaabbaaaaaba"
    "bbaabbaaaaaaabaaaaaaaaaabaaaaabbacaaabaaaacbaabbaaabaacbababaaaaaaaccaaaaaaaaaaaaabbacdbaaaa"
    "bcdcbaaaeaabbdbdgebbbbaaaabbaagebbbbdfcabdbbaabffbaabbaaaaaaaabbaabccccbaaaafhcgdadabfbaccaa"
    "adbbbbgcbaabblhbbfhfdaabbbbbcmhfbbbdbfacbfcccabfacdecbfdbldbkadhaacmfdhoabacbdbbbbbbbbaabaab"
    "bhacbbaaaabbbdfbbbcabnaabbabaabcbaabgbabcabacbaaeefeeaabdbbbbaaabadbcbbddbaabcbcobffjbdbfffe"
    "hebfdfbbbbacaadbaabbddcaeefbacldambdbdbbdacggcbfdbdbjbdbeeabbbfebdbeebdbefbbbffbdbbbaaaebbfc"
    "ebbfebdbeebdbkbdfebdbeebdbmdlbgcdbbdndlfdbdfbbacbdbaabaeaabbbbbbbbbhndbffbdaadcabdcefgdfbdbe"
    "ebdbbcfbdfcbbdbeebdbeaebbhfbbbbbbdbbjjbfebdbeebdbefbbmbdbeebdbefdaaffdbfbbhaefbbbffbbbbdbbbb"
    "bbbdeabaabdbhbfbbdbbbffbdfhbbbbbbhbfhbkcbbddbhdhbbaaaabaabhbfaabdfbdbbaabaabcccabbaabbaaaaaa"
    "aabbaabccbdaaaabaabbbbbbfdcbebfbacababfbeadacaahbbfjbffddbbacdaifdbfhbbbbbbbaabbdbbbbbbaabdb"
    "acbbfbbdbdhiihbbbdbdlfbaambdbeebdbefbbbkbdbeebdbeccbbbaobccbbbbjebcbmdbagddbefdbfebdbeebdbqf"
    "fbfcabbbcaaaf~bbbbbbhbdbfbaabfdbbaabdbbpfdcbchbccbaacblddabcbbdbdbjbdbkbbbkbdbeebdbehdccfhdd"
    "bdbkembdbjbdbkbbmbdbeebdb");

inline constexpr auto iq2_xxs_points = points<256, 8, 3>(
    "abbbbbbfbdbbbffdbfbflhbfdn~dllbr~jzbfjbfbdljbflfbdlntbjxbr~drfdbfldbfbvxx~~dj~~rbfjhrlfdnflr"
    "hj~vj~xfldlt~p~f~hn~~pbfr~bzd~~p~t~rbfvphb~xh~vb~~~bbfrn~n~bt~~~rxl~v~~~~v~zbffdbffhdjbfrr~b"
    "hdxhxhj~dfl~jpvj~~h~~~dbfrd~x~pdj~~d~frfdfb~jfxz~t~~r~~~bbx~~v~l~pjf~f~~h~~h~~zfrx~d~n~~d~d~"
    "jd~~~hb~t~~~~~d~~~~~~~~fbft~b~bll~~l~~tbfdnr~j~f~hvtr~l~~~d~~~j~~vflf~tv~n~~f~xtj~~~j~~~~~~x"
    "~r~~~~~p~hv~d~~v~~~r~~~~~~~~~~d~v");

inline constexpr auto iq2_xs_points = points<512, 8, 3>(
    "abbbbbbbbbbbbdbbbbbbbdbfbbbdbdbjbbbbbbbbbbfbbbdbffdbfrbbbdbfjbfdnhtbbbbbbbdbfbbbdbbdjbfrbbbd"
    "bfjbfjh~bbfndb~bxbbbbbbfdfbfflrhbbfr~bftrf~rdjbbbbbbbdbfbbbdbfhbbfrbbbdbfjbfrlbnbbdrr~jbbbdb"
    "fjbdblf~bbfr~~blv~vbfbpltvd~t~~p~pbbbbbbbfjbfrrjbfrfp~ft~hxdbfpb~~b~bj~flp~~hdfbjvtn~~flxl~l"
    "dbtbbbbbbbdbfbbbbbbfdfbfrbbbdbfjbfrdphbfbnb~~bbbbdbdbjbfrlpbflf~rjhvf~tbfrdhh~hjtfp~f~~zbbbd"
    "bffdbfr~bbfdnb~z~d~xbbfjhrjrhf~vf~n~fvhlph~h~bjb~~~~fxbfrlhltb~~~xn~dpn~~xrd~r~~~j~z~x~~l~hh"
    "~hbbbdbfhbbfrbvbbbbdrjf~lr~jbpfdbfbbnrpt~d~tt~l~bfpvjbvh~~~r~hfhjdbfrnpxt~b~~vttdzff~~l~lb~r"
    "~~~l~n~l~~h~f~jbdbjh~t~tf~hdbdt~br~j~n~~~~~nttjbd~vff~~bb~tb~lp");

inline constexpr auto iq2_s_points = points<1024, 8, 3>(
    "abbbbbbbbbbbbdbbbbbbbdbbbbbbbdbfddbbbbbbbbdbfbbbdbbbbdbdbfbbfbfbbbdbfhbbbbbdndddhhbbbbbbbdbb"
    "bbbbbbbbbbbbbfbbbbdbdbfbbbbbbbbbdbdbbbbbbbdbfbbbdbfjbbbbdndbdbfjbfrbbbdbbbbddbbbbbbbbdbfdhnb"
    "bfbbbdhdbdbfjhrjbhdbj~hlbbbbbbbdbbdbbbdbbbbbbbdbbddbdbfbbbbbbbbbbbbdbbbbbbbdbfbbbdbpbdbdfbfd"
    "fbpbfrbbbdbbbbdbdbbbbbbbdbfbbbdbfjbbbbbbbdbfbbbdbfjbfrdbdbfjbfrzbbbbbdbdhbbbdbfjbxbbbdbfjbfp"
    "vjfrn~nbbbdbbbbddbbfbbhfhdnbbfbbfhbbfbfjbfrhldbdfxbpdbbbbdbdbfbbbdbfjbfrdbdbfjbfnd~bbfrp~ldf"
    "bpbfzrbbf~~fvl~blbtbbbbbbbbbbbdbbbbbbbbbbbfbfdbdbfbbbdbbbbbbfbbbbbbbdbfbbbdbfjbfbbbffdbdbfjb"
    "xbbbbbbbbbbbbdbbbbbbbdbfbbbdbfjbbbbbbbdbfbbbdbfhbbfrbbbdbfjbfrvfbdbbbbdbfbbbdbflfrbbbdbfjbfr"
    "nnbfr~~bbbbdbbbbbbbdbbbbbbbdbfbbbdbpbbbbbbbdbfbbbdbfjbfrdbdbfjbfpb~bbbbbbbbdbfbbbdbfjbfrbbbd"
    "bfjbfr~bbfnd~~bbbbdbfjbfhj~bbfr~~bp~ptdbbdbbbdbfdbdbflfrbbbdbfjbfrpnfrn~fhdbdbfjbfr~bbfrhpnp"
    "~~npbf~ntlz~~~f~rhbbbdbdbdfbfbbbdhdfbpbdbbbbdbfbbbdbpbfpbddbbpbf~tbbbbbbbdhbbbdbfjbfrbbbdbfj"
    "bfrhtbfpb~~bdfbpbf~lhbxv~zvblrhbdbbbbffbbbdbfjbfrdfbpbfh~lbfr~xdbbbdbfjbfrnnbfr~pdh~fp~hbfnd"
    "~zb~hd~~~~brdddhfbbf~lf~bv~hfldb~ddbpdbfr~hnfp~~~x~zp~x~tt~bbjbd~jt");

inline constexpr auto iq3_xxs_points = points<256, 4, 8>(
    "abbebdabgiybdbebgdcbgklhbbegbgbdjfndfabk~isteklbdfsp~ywtdbunpbebgbebbkaxbggb~ubebgg~hfbnimpk"
    "d~i~ndrsl~~yn~fbgbebdci~ebbcbgg~adahbgfabmamtgd~rd~gnxtj~a~~qbkw~bgbgbumefbnikb~abemupor~~io"
    "sffl~a~eru~nutknbld~~ytoapfq~d~e~kk~gnu~~ycbn~xwwhfpw~en~fh~o~ckd~ihw~~~a~rn~xpbn~c~f~d~k~jf"
    "~~r~g~k~w~nn~xbbarp~rj~p~aevmnu~gp~ebr~~p");

inline constexpr auto iq3_s_points = points<512, 4, 8>(
    "aaacbaaabbbadfebcbbbebgccaaabdadccdbdgmdefadbacccdcdfcbbbmchfdcbgbcfdbmbdckdbcffcfojblbdefdb"
    "oekcbnqogbblbdemdtaabdabbbabgcbnbcifabcbdegcfgbnfbjcbadffcjcjgccacffadeqfkbebmbgdbdugcfgbo~m"
    "dcmb~abebgldqfhabbbabbbcbdabgbbcbmacbcbfcdccdcfgxccjbegbjdjcdbcdibebgfnkficgcdycgeimakmhbej~"
    "bdtdmbkezgbbbcgbbebcbjfhbbgebmpjdbjfjblygdebdaibdfnhfedgqfdmgbkejjmss~fbmbk~idffdccggpjebbgf"
    "effdtbeedjeocflebebgd~ibrkaylbj~gyqtxekkfyfdfndcclfebbegi~ffijefmweaomelffcljl~jlsb~~c~fbn~~"
    "cbblbuppg~cvrfkefhleo~~anoncytu~a~ob~~adciblblfpgkob~bcdfcgqyxcnvdfex~pp~fw~m");

}  // namespace weir::checkpoint::gguf
