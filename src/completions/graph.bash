# Add to ~/.bashrc:  source <(graph completions bash)
_graph() {
    local line=${COMP_LINE:0:COMP_POINT} words
    # Split again, because bash takes the colon of a label for the end of a word.
    read -ra words <<< "${line//[\'\"]/}"
    [[ $line == *' ' ]] && words+=('')
    mapfile -t COMPREPLY < <(graph internal complete "${words[@]:1}" 2>/dev/null)
    # Bash replaces only $2, the end of that word.
    COMPREPLY=("${COMPREPLY[@]#"${words[-1]%"${2##* }"}"}")
    [[ $2 == *' '* ]] && COMPREPLY=("${COMPREPLY[@]/#/${2% *} }")
    return 0
}
complete -o default -F _graph graph
