# The program knows its own options: see src/cli/complete.h.

function __weir_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l lines ($words[1] __complete $words[2..-1] "$current" 2>/dev/null)
    string join \n -- $lines[2..-1]
    if test "$lines[1]" = files
        __fish_complete_path "$current"
    end
end

complete --command weir --no-files --arguments '(__weir_complete)'
