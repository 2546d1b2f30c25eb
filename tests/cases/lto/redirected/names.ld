listed = seven;
ASSERT(listed != 0, "a script may read what it assigns");
