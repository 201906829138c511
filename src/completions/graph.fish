# Save as ~/.config/fish/completions/graph.fish
function __graph_offers
    set -l before (commandline -opc)
    set -l begun (commandline -ct | string trim --left --chars "'\"")
    graph internal complete $before[2..] "$begun" 2>/dev/null
end
complete -c graph -n '__graph_offers | string length -q' -f -a '(__graph_offers)'
