REACHABLE_FROM(erase)
ASSERT(!REACHES(erase, FLASH), "erase touches flash");
ASSERT(REACHES(stays_in_flash, FLASH) && REACHES(stays_in_flash, RAM), "too much has moved");
