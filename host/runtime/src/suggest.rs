//! "Did you mean…".

/// No name is this long, and comparing costs the product of two lengths.
const MAX_COMPARED_BYTES: usize = 200;

fn distance(a: &str, b: &str) -> usize {
    strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase())
}

fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<(usize, &'a str)> {
    let name = &name[..name.floor_char_boundary(MAX_COMPARED_BYTES)];
    known.into_iter().map(|known| (distance(name, known), known)).min_by_key(|(distance, _)| *distance)
}

/// The known name that `name` is a slip of the fingers away from.
pub(crate) fn near_miss<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let allowed = if name.len() < 6 { 1 } else { 2 };
    closest(name, known).filter(|(distance, _)| *distance <= allowed).map(|(_, known)| known)
}

/// "did you mean `x`?" for the known name nearest to `name`, unless none is at all like it.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let (distance, nearest) = closest(name, known)?;
    (distance * 3 <= name.len().max(nearest.len()) * 2).then(|| format!("did you mean `{nearest}`?"))
}
