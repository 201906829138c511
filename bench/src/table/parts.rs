//! Which rows the table has.

use super::TableArgs;
use super::c_project::CProject;
use super::cases::Case::{self, *};
use super::generated::Generated;
use super::work::{Shape, Work};
use clap::ValueEnum;
use std::io;

/// The rows that are measured on one tree.
pub(super) struct Part {
    pub shape: Shape,
    size: usize,
    pub cases: Vec<Case>,
    pub work: Box<dyn Work>,
}

/// A shape's sizes, each with its cases, where no option chooses others.
fn standard(shape: Shape) -> &'static [(usize, &'static [Case])] {
    const BUILDS: &[Case] = &[Cold, Nothing, Edit, WarmCache];
    const MOST: &[Case] = &[
        Cold, Nothing, Edit, TargetEdit, Everything, Touch, WarmCache, Query, Affected,
    ];
    match shape {
        Shape::Packages => &[(5_000, &[Nothing]), (10_000, MOST), (100_000, MOST)],
        Shape::Corner | Shape::Chain => &[(10_000, BUILDS)],
        Shape::Flat => &[(10_000, &[Cold, Nothing, Edit, TargetEdit])],
        Shape::Wide => &[(50_000, BUILDS)],
        Shape::Huge => &[(0, BUILDS)],
        Shape::C => &[(0, &[Cold, Nothing, Edit])],
    }
}

/// Refuses bad options before anything slow has run.
pub(super) fn chosen(args: &TableArgs) -> io::Result<Vec<Part>> {
    let mut shapes = args.shapes.clone();
    if shapes.is_empty() {
        shapes = vec![Shape::Packages, Shape::Flat, Shape::Wide, Shape::Huge];
        shapes.extend(args.c.c_project.is_some().then_some(Shape::C));
    }
    let mut parts = Vec::new();
    for shape in shapes {
        let standard = standard(shape);
        let (_, most) = standard[standard.len() - 1];
        let sizes = match shape {
            Shape::Huge => vec![(args.megabytes.get(), most)],
            _ if shape == Shape::C || args.sizes.is_empty() => standard.to_vec(),
            _ => args.sizes.iter().map(|size| (size.get(), most)).collect(),
        };
        for (size, cases) in sizes {
            let wanted = if args.cases.is_empty() {
                cases
            } else {
                &args.cases
            };
            let cases: Vec<Case> = Case::value_variants()
                .iter()
                .copied()
                .filter(|case| wanted.contains(case) && case.suits(shape))
                .collect();
            if !cases.is_empty() {
                parts.push(Part::new(args, shape, size, cases)?);
            }
        }
    }
    if parts.is_empty() {
        return Err(io::Error::other("none of --cases suits any of --shapes"));
    }
    Ok(parts)
}

impl Part {
    fn new(args: &TableArgs, shape: Shape, size: usize, cases: Vec<Case>) -> io::Result<Self> {
        let (size, work): (_, Box<dyn Work>) = match Generated::new(shape, size) {
            Some(work) => (size, Box::new(work)),
            None => {
                let work = CProject::new(&args.c)?;
                (work.sources().len(), Box::new(work))
            }
        };
        Ok(Self {
            shape,
            size,
            cases,
            work,
        })
    }

    pub(super) fn title(&self) -> String {
        let size = crate::cells::count(self.size);
        match self.shape {
            Shape::Packages => format!("{size} actions"),
            Shape::Corner => format!("One package among {size} actions"),
            Shape::Chain => format!("A chain of {size} actions"),
            Shape::Flat => format!("{size} targets in one file"),
            Shape::Wide => format!("One action with {size} inputs"),
            Shape::Huge => format!("Four outputs of {size} MB"),
            Shape::C => format!("A C project of {size} sources"),
        }
    }
}
