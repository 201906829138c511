//! Ordering a graph, without recursion.

use crate::NodeId;
use crate::plan::Edges;

#[derive(Clone, Copy, PartialEq)]
enum VisitState {
    Unmet,
    OnPath,
    Done,
}

/// All that `roots` reach, each after its dependencies. The error is a cycle.
pub(super) fn dependencies_first(
    edges: &Edges,
    roots: &[NodeId],
) -> Result<Vec<NodeId>, Vec<NodeId>> {
    let mut visits = vec![VisitState::Unmet; edges.ranges.len()];
    let mut order = Vec::new();
    let mut path: Vec<(NodeId, &[NodeId])> = Vec::new();
    let mut roots = roots;
    loop {
        let rest = path.last_mut().map_or(&mut roots, |(_, rest)| rest);
        match rest.split_off_first() {
            Some(&node) if visits[node] == VisitState::Unmet => {
                visits[node] = VisitState::OnPath;
                path.push((node, edges.of(node)));
            }
            Some(&node) if visits[node] == VisitState::OnPath => {
                return Err(path
                    .iter()
                    .map(|(on_path, _)| *on_path)
                    .skip_while(|&on_path| on_path != node)
                    .collect());
            }
            Some(_) => {}
            None => {
                let Some((node, _)) = path.pop() else {
                    return Ok(order);
                };
                visits[node] = VisitState::Done;
                order.push(node);
            }
        }
    }
}
