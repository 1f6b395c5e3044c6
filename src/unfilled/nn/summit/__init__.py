"""The layers of SUMMIT, and the forms of them that make use of gaps for speed."""
