//! The geometry types.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Geo {
    Point,
    MultiPoint,
    Ring,
    LineString,
    MultiLineString,
    Polygon,
    MultiPolygon,
    /// Any of the others.
    Geometry,
}

impl Geo {
    const ALL: [Self; 8] = [
        Self::Point,
        Self::MultiPoint,
        Self::Ring,
        Self::LineString,
        Self::MultiLineString,
        Self::Polygon,
        Self::MultiPolygon,
        Self::Geometry,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|geo| geo.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Point => "Point",
            Self::MultiPoint => "MultiPoint",
            Self::Ring => "Ring",
            Self::LineString => "LineString",
            Self::MultiLineString => "MultiLineString",
            Self::Polygon => "Polygon",
            Self::MultiPolygon => "MultiPolygon",
            Self::Geometry => "Geometry",
        }
    }

    /// How many arrays enclose a point.
    pub fn depth(self) -> usize {
        match self {
            Self::Point | Self::Geometry => 0,
            Self::MultiPoint | Self::Ring | Self::LineString => 1,
            Self::MultiLineString | Self::Polygon => 2,
            Self::MultiPolygon => 3,
        }
    }
}
